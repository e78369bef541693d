// Package instancetype estimates the size of an instance type from its name,
// for types of which no node has been seen.
package instancetype

import (
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
	podSlots = 110
)

var (
	awsName   = regexp.MustCompile(`^([a-z]+)(\d+)([a-z0-9-]*)\.(nano|micro|small|medium|large|(\d*)xlarge)$`)
	azureName = regexp.MustCompile(`(?i)^standard_([a-z])[a-z]?(\d+)([a-z]*)_v\d+$`)
	gcpName   = regexp.MustCompile(`^([a-z]\d[a-z]?)-(standard|highmem|highcpu)-(\d+)$`)

	// Memory per vCPU, in GiB. Types with accelerators or odd ratios are left out, and stay unknown.
	awsMemory   = map[string]int64{"c": 2, "m": 4, "t": 4, "r": 8, "i": 8, "z": 8, "x": 16}
	azureMemory = map[string]int64{"f": 2, "b": 4, "d": 4, "e": 8, "l": 8}
	gcpMemory   = map[string]int64{"highcpu": 1, "standard": 4, "highmem": 8}

	burstableMemory = map[string]int64{"nano": gibibyte / 2, "micro": gibibyte, "small": 2 * gibibyte, "medium": 4 * gibibyte}
)

// Shape is what a type's name tells.
type Shape struct {
	// CPUs is in vCPUs and Memory in bytes.
	CPUs, Memory int64
	Architecture string
	// Category, Generation and Size are set for AWS names: m, 5 and large.
	Category, Generation, Size string
}

// Parse reads the names of the general-purpose, compute and memory types of AWS, Azure and Google Cloud.
func Parse(name string) (Shape, bool) {
	if m := awsName.FindStringSubmatch(name); m != nil {
		shape := Shape{Category: m[1], Generation: m[2], Size: m[4], CPUs: AWSCPUs(m[4]), Architecture: architecture(strings.Contains(m[3], "g"))}
		shape.Memory = shape.CPUs * awsMemory[m[1]] * gibibyte
		if memory, ok := burstableMemory[m[4]]; ok && m[1] == "t" {
			shape.CPUs, shape.Memory = 2, memory
		}
		return shape, shape.Memory > 0
	}
	if m := azureName.FindStringSubmatch(name); m != nil {
		cpus, perCPU := number(m[2]), azureMemory[strings.ToLower(m[1])]
		if strings.Contains(m[3], "l") {
			perCPU = 2
		}
		return Shape{CPUs: cpus, Memory: cpus * perCPU * gibibyte, Architecture: architecture(strings.Contains(m[3], "p"))}, perCPU > 0
	}
	if m := gcpName.FindStringSubmatch(name); m != nil {
		cpus := number(m[3])
		return Shape{CPUs: cpus, Memory: cpus * gcpMemory[m[2]] * gibibyte, Architecture: architecture(strings.HasSuffix(m[1], "a"))}, true
	}
	return Shape{}, false
}

// AWSCPUs gives the vCPUs of an AWS size such as 2xlarge, or zero.
func AWSCPUs(size string) int64 {
	factor, ok := strings.CutSuffix(size, "xlarge")
	switch {
	case ok && factor == "":
		return 4
	case ok:
		return 4 * number(factor)
	default:
		return map[string]int64{"medium": 1, "large": 2}[size]
	}
}

// Capacity is the whole machine.
func (s Shape) Capacity() snapshot.Resources {
	return snapshot.Resources{CPU: s.CPUs * 1000, Memory: s.Memory, Pods: podSlots}
}

// Allocatable takes off about the least that a kubelet reserves, so that an estimate
// never calls a pod too large that is not. A disk's size is not in a type's name,
// so there is as much of it as the pod asks for, and some for the DaemonSets.
func (s Shape) Allocatable(requests snapshot.Resources) snapshot.Resources {
	room := s.Capacity().Minus(snapshot.Resources{CPU: 70, Memory: s.Memory/16 + 100*mebibyte})
	return room.With(corev1.ResourceEphemeralStorage, requests.Get(corev1.ResourceEphemeralStorage)+20*gibibyte)
}

// Assume gives a node for a pool whose types are not known: of the usual sizes, the smallest with room to spare
// for the requests, up to so many vCPUs and bytes. It has whatever devices they ask for.
func Assume(requests snapshot.Resources, maxCPUs, maxMemory int64) (capacity, allocatable snapshot.Resources) {
	shape := Shape{CPUs: 2}
	for shape.CPUs*1000 < requests.CPU+1500 && shape.CPUs < maxCPUs {
		shape.CPUs *= 2
	}
	shape.CPUs = min(shape.CPUs, maxCPUs)
	shape.Memory = min(max(4*gibibyte*shape.CPUs, requests.Memory+requests.Memory/8+4*gibibyte), maxMemory)
	devices := requests.With(corev1.ResourceEphemeralStorage, 0)
	devices.CPU, devices.Memory, devices.Pods = 0, 0, 0
	return shape.Capacity().Plus(devices), shape.Allocatable(requests).Plus(devices)
}

// The largest machines that the clouds sell as nodes, give or take.
const (
	MostCPUs   int64 = 896
	MostMemory int64 = 32 * 1024 * gibibyte
)

func architecture(arm bool) string {
	if arm {
		return "arm64"
	}
	return "amd64"
}

// number gives zero for digits that no machine has.
func number(digits string) int64 {
	n, err := strconv.ParseInt(digits, 10, 16)
	if err != nil {
		return 0
	}
	return n
}
