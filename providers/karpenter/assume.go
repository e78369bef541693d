package karpenter

import (
	"slices"
	"strconv"
	"strings"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

const (
	mebibyte = 1 << 20
	// mostMemoryPerCPU is that of the clouds' most lopsided types.
	mostMemoryPerCPU = 32 << 30
)

// assume sizes a type that is neither seen nor readable from its name, within what the pool's requirements allow.
func (c *catalogue) assume(name string, requests snapshot.Resources) (capacity, allocatable snapshot.Resources) {
	cpus := c.mostCPUs()
	if _, size, _ := strings.Cut(name, "."); strings.HasSuffix(size, "large") && instancetype.AWSCPUs(size) > 0 {
		cpus = min(cpus, instancetype.AWSCPUs(size))
	}
	perCPU, ordinary := c.ordinaryMemory()
	if ordinary {
		requests = requests.With("nvidia.com/gpu", 0).With("amd.com/gpu", 0)
	} else {
		perCPU = mostMemoryPerCPU
	}
	return instancetype.Assume(requests, cpus, min(cpus*perCPU, c.mostMemory()))
}

// ordinaryMemory gives the most memory per vCPU, where the pool has only families whose names tell that. None of those has a GPU.
func (c *catalogue) ordinaryMemory() (perCPU int64, ordinary bool) {
	for _, trait := range []string{"instance-family", "instance-category"} {
		values, closed := c.listed(c.keyOf(trait))
		if !closed {
			continue
		}
		for _, value := range values {
			most := instancetype.MostMemoryPerCPU(value)
			if most == 0 {
				return 0, false
			}
			perCPU = max(perCPU, most)
		}
		return perCPU, true
	}
	return 0, false
}

// mostMemory gives the most that the pool's requirements on memory, which are in MiB, allow.
func (c *catalogue) mostMemory() int64 {
	most := instancetype.MostMemory / mebibyte
	for _, trait := range []string{"instance-memory", "sku-memory"} {
		requirement := c.requirements.Get(c.keyOf(trait))
		const step = 512
		for most > step && !requirement.Has(strconv.FormatInt(most, 10)) {
			most -= step
		}
	}
	return most * mebibyte
}

// mostCPUs gives the largest machine that the pool's requirements on size allow.
func (c *catalogue) mostCPUs() int64 {
	most := instancetype.MostCPUs
	if sizes, closed := c.listed(c.keyOf("instance-size")); closed {
		if cpus := lists.Map(sizes, instancetype.AWSCPUs); slices.Min(cpus) > 0 {
			most = slices.Max(cpus)
		}
	}
	for _, trait := range []string{"instance-cpu", "sku-cpu"} {
		requirement := c.requirements.Get(c.keyOf(trait))
		for most > 1 && !requirement.Has(strconv.FormatInt(most, 10)) {
			most--
		}
	}
	return most
}
