package instancetype

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// vmOverhead is the share of memory that both of Karpenter's cloud providers take a hypervisor and a kernel to use, by default.
const vmOverhead = 0.075

const disk = corev1.ResourceEphemeralStorage

// bracket is a rate on the part of an amount that lies between the bound before it and its own.
type bracket struct{ upTo, rate float64 }

func taxed(amount float64, brackets ...bracket) (tax float64) {
	from := 0.0
	for _, b := range brackets {
		tax, from = tax+max(0, min(amount, b.upTo)-from)*b.rate, b.upTo
	}
	return tax
}

// EKS is what decides the room on a node of EKS. The zero value is Amazon Linux with its defaults, and no disk.
type EKS struct {
	// MaxPods replaces what the network interfaces allow, MostPods bounds it, and PodsPerCore does so for each vCPU.
	MaxPods, MostPods, PodsPerCore int64
	// LostInterfaces carry no pod addresses.
	LostInterfaces int64
	// ReserveByPods reserves memory for the pods that may run, as on Bottlerocket and Windows, and not for all addresses.
	ReserveByPods bool
	// Disk is in bytes.
	Disk int64
	// KubeReserved, SystemReserved and EvictionHard are the kubelet's settings.
	KubeReserved, SystemReserved, EvictionHard map[string]string
}

// Size gives what Karpenter plans with for a type.
func (e EKS) Size(t *Type) (capacity, allocatable snapshot.Resources) {
	memory := t.Memory / mebibyte
	if t.Architecture == "arm64" {
		memory -= 64 // Graviton's contiguous memory allocator
	}
	slots := max(0, t.Slots-e.LostInterfaces*(t.Addresses-1))
	capacity = t.Capacity().With(disk, e.Disk)
	capacity.Memory = (memory - int64(math.Ceil(float64(memory)*vmOverhead))) * mebibyte
	capacity.Pods = min(cmp.Or(e.MaxPods, slots), cmp.Or(e.MostPods, math.MaxInt64), cmp.Or(e.PodsPerCore*t.CPUs, math.MaxInt64))
	if e.ReserveByPods {
		slots = capacity.Pods
	}
	reserved := func(name corev1.ResourceName, usual int64) int64 {
		return amount(e.KubeReserved[string(name)], name, usual) + amount(e.SystemReserved[string(name)], name, 0)
	}
	cpu := taxed(float64(t.CPUs), bracket{1, 60}, bracket{2, 10}, bracket{4, 5}, bracket{math.Inf(1), 2.5})
	return capacity, capacity.Minus(snapshot.Resources{
		CPU:    reserved(corev1.ResourceCPU, int64(cpu)),
		Memory: reserved(corev1.ResourceMemory, (11*slots+255)*mebibyte) + threshold(e.EvictionHard["memory.available"], capacity.Memory, 100*mebibyte),
	}.With(disk, reserved(disk, gibibyte)+threshold(e.EvictionHard["nodefs.available"], e.Disk, (e.Disk+9)/10)))
}

// amount reads a setting, and gives the usual amount for one that is not set or is no quantity.
func amount(setting string, name corev1.ResourceName, usual int64) int64 {
	// An exponent can take hours to round.
	if setting == "" || strings.ContainsAny(setting, "eE") {
		return usual
	}
	quantity, err := resource.ParseQuantity(setting)
	if err != nil {
		return usual
	}
	return snapshot.ResourcesOf(corev1.ResourceList{name: quantity}).Get(name)
}

// threshold reads an eviction threshold, which may be a percentage. One of 100% turns it off.
func threshold(setting string, whole, usual int64) int64 {
	digits, relative := strings.CutSuffix(setting, "%")
	if !relative {
		return amount(setting, corev1.ResourceMemory, usual)
	}
	percent, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		return usual
	}
	return int64(math.Ceil(float64(whole) * math.Mod(percent, 100) / 100))
}

// AKS is what decides the room on a node of Karpenter's on AKS.
type AKS struct {
	// Disk is in bytes.
	MaxPods, Disk int64
}

// Size gives what Karpenter plans with for a type.
func (a AKS) Size(t *Type) (capacity, allocatable snapshot.Resources) {
	capacity = t.Capacity().With(disk, a.Disk)
	whole := t.Memory - t.Memory%gibibyte
	capacity.Memory, capacity.Pods = whole-int64(math.Ceil(float64(whole)*vmOverhead)), a.MaxPods
	cpu := taxed(float64(t.CPUs), bracket{1, 60}, bracket{2, 40}, bracket{4, 20}, bracket{math.Inf(1), 10})
	memory := taxed(float64(t.Memory)/gibibyte, bracket{4, 0.25}, bracket{8, 0.2}, bracket{16, 0.1}, bracket{128, 0.06}, bracket{math.Inf(1), 0.02})
	return capacity, capacity.Minus(snapshot.Resources{CPU: int64(cpu), Memory: (int64(memory*1024) + 750) * mebibyte})
}
