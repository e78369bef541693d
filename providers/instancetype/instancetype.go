// Package instancetype estimates the size of an instance type from its name,
// for types of which no node has been seen.
package instancetype

import (
	"regexp"
	"slices"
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
	azureName = regexp.MustCompile(`^standard_([a-z])([a-z]?)(\d+)([a-z]*)_v(\d+)$`)
	gcpName   = regexp.MustCompile(`^([a-z]\d[a-z]?)-(standard|highmem|highcpu)-(\d+)$`)

	// Memory per vCPU, in GiB. Types with accelerators or odd ratios are left out, and stay unknown.
	awsMemory   = map[string]int64{"c": 2, "m": 4, "t": 4, "r": 8, "i": 8, "z": 8, "x": 16}
	azureMemory = map[string]int64{"f": 2, "b": 4, "d": 4, "e": 8, "l": 8}
	gcpMemory   = map[string]int64{"highcpu": 2, "standard": 4, "highmem": 8}

	// awsOddMemory has, in MiB per vCPU, the families whose ratio is not their category's. Zero leaves one unknown.
	awsOddMemory = map[string]int64{
		"c5n": 2688, "c3": 1920, "c4": 1920, "m3": 3840, "r3": 7808, "r4": 7808, "i2": 7808, "i3": 7808, "x1": 15616, "x1e": 31232,
		"c1": 0, "m1": 0, "m2": 0, "t1": 0,
	}
	// awsOddTypes are those that even their family's ratio does not tell.
	awsOddTypes = map[string]struct{ cpus, mebibytes int64 }{
		"c5n.9xlarge": {36, 96 << 10}, "c5n.18xlarge": {72, 192 << 10}, "c4.8xlarge": {36, 60 << 10}, "r3.large": {2, 15 << 10},
		"t2.nano": {1, 512}, "t2.micro": {1, 1 << 10}, "t2.small": {1, 2 << 10},
	}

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
	var shape Shape
	if m := awsName.FindStringSubmatch(name); m != nil {
		shape = awsShape(m[1], m[2], m[3], m[4])
	} else if m := azureName.FindStringSubmatch(strings.ToLower(name)); m != nil {
		shape = azureShape(m[1], m[2], number(m[3]), m[4], number(m[5]))
	} else if m := gcpName.FindStringSubmatch(name); m != nil {
		shape = gcpShape(m[1], m[2], number(m[3]))
	}
	return shape, shape.Memory > 0
}

func awsShape(category, generation, features, size string) Shape {
	shape := Shape{Category: category, Generation: generation, Size: size, CPUs: AWSCPUs(size), Architecture: architecture(strings.Contains(features, "g"))}
	shape.Memory = shape.CPUs * awsMemory[category] * gibibyte
	if memory, ok := burstableMemory[size]; ok && category == "t" {
		shape.CPUs, shape.Memory = 2, memory
	} else if category == "x" && strings.Contains(features, "e") {
		shape.Memory *= 2
	}
	family := category + generation + features
	if perCPU, odd := awsOddMemory[family]; odd {
		shape.Memory = shape.CPUs * perCPU * mebibyte
	}
	if odd, ok := awsOddTypes[family+"."+size]; ok {
		shape.CPUs, shape.Memory = odd.cpus, odd.mebibytes*mebibyte
	}
	return shape
}

func azureShape(family, subfamily string, cpus int64, features string, version int64) Shape {
	perCPU := azureMemory[family]
	switch {
	case family == "d" && version <= 2, family == "f" && subfamily == "x":
		// The number in D3_v2 is no count of vCPUs, and FX has a ratio of its own.
		return Shape{}
	case perCPU > 0 && strings.Contains(features, "l"):
		perCPU = 2
	case family == "f" && strings.Contains(features, "m"):
		perCPU = 8
	case family == "f" && strings.Contains(features, "a"):
		perCPU = 4
	}
	return Shape{CPUs: cpus, Memory: cpus * perCPU * gibibyte, Architecture: architecture(strings.Contains(features, "p"))}
}

func gcpShape(series, class string, cpus int64) Shape {
	perCPU := gcpMemory[class]
	if class == "highcpu" && slices.Contains([]string{"e2", "n1", "n2", "n2d"}, series) {
		perCPU = 1
	}
	return Shape{CPUs: cpus, Memory: cpus * perCPU * gibibyte, Architecture: architecture(strings.HasSuffix(series, "a"))}
}

// MostMemoryPerCPU gives the most bytes per vCPU of an AWS family such as c5n, or of a whole category such as c. It is zero if the name does not tell.
func MostMemoryPerCPU(familyOrCategory string) (most int64) {
	family := familyOrCategory
	if lopsided, ok := map[string]string{"c": "c5n", "x": "x2iedn"}[family]; ok {
		family = lopsided
	} else if !strings.ContainsAny(family, "0123456789") {
		family += "5"
	}
	for _, size := range []string{"xlarge", "18xlarge"} {
		if shape, ok := Parse(family + "." + size); ok {
			most = max(most, (shape.Memory+shape.CPUs-1)/shape.CPUs)
		}
	}
	return most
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
