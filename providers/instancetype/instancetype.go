// Package instancetype knows the sizes of machines: EC2's from a catalogue, others' as far as their names tell, and
// what each provider's kubelet leaves of them.
package instancetype

import (
	"strconv"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
	podSlots = 110
)

// Type is a kind of machine.
type Type struct {
	Name, Architecture string
	// CPUs is in vCPUs. Memory and LocalDisk are in bytes.
	CPUs, Memory, LocalDisk int64
	// Devices are accelerators and network interfaces, under the names that pods ask for them by.
	Devices snapshot.Resources
	// Slots is how many pods its network interfaces have addresses for, and Addresses how many one of them has.
	Slots, Addresses int64
	// Price is on demand, in US dollars an hour in PriceRegion. It is zero where it is not known.
	Price float64
	// Traits are the labels that Karpenter gives its nodes, by their names after the slash.
	Traits map[string]string
}

// Sold gives a type as a cloud's API describes it.
func Sold(sold *cloud.InstanceType) *Type {
	whole := snapshot.ResourcesOf(sold.Capacity)
	t := &Type{Name: sold.Name, Architecture: sold.Architecture, CPUs: whole.CPU / 1000, Memory: whole.Memory, Slots: sold.Pods, Devices: whole}
	t.Devices.CPU, t.Devices.Memory = 0, 0
	t.Traits = AzureTraits(t)
	return t
}

// Capacity is the whole machine.
func (t *Type) Capacity() snapshot.Resources {
	return snapshot.Resources{CPU: t.CPUs * 1000, Memory: t.Memory, Pods: podSlots}.Plus(t.Devices)
}

// Roomiest takes off about the least that any kubelet reserves, so that it never calls a pod too large that is not.
func (t *Type) Roomiest() snapshot.Resources {
	return t.Capacity().Minus(snapshot.Resources{CPU: 70, Memory: t.Memory/16 + 100*mebibyte})
}

// number gives zero for what is no number that a machine could have.
func number(digits string) int64 {
	n, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return 0
	}
	return n
}
