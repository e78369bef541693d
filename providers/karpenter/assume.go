package karpenter

import (
	"slices"
	"strconv"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

const (
	mebibyte = 1 << 20
	// mostMemoryPerCPU is that of the clouds' most lopsided types.
	mostMemoryPerCPU = 32 << 30
)

// assume sizes a type of which no size is known, within what its name and the pool's requirements allow.
func (c *catalogue) assume(s *shape, requests snapshot.Resources) *instancetype.Type {
	cpus := c.most(instancetype.MostCPUs, 1, "instance-cpu", "sku-cpu")
	if named, err := strconv.ParseInt(s.Traits["sku-cpu"], 10, 32); err == nil {
		cpus = min(cpus, named)
	}
	// On Azure only the N family has GPUs.
	if families, closed := c.listed(c.keyOf("sku-family")); closed && !slices.Contains(families, "N") || s.Traits["sku-gpu-count"] == "0" {
		requests = requests.With("nvidia.com/gpu", 0).With("amd.com/gpu", 0)
	}
	const step = 512
	memory := c.most(instancetype.MostMemory/mebibyte, step, "instance-memory", "sku-memory") * mebibyte
	return instancetype.Assume(requests, cpus, min(cpus*mostMemoryPerCPU, memory))
}

// most gives the largest number, up to a bound and in steps, that the pool's requirements on some traits allow.
func (c *catalogue) most(bound, step int64, traits ...string) int64 {
	for _, trait := range traits {
		requirement := c.requirements.Get(c.keyOf(trait))
		for bound > step && !requirement.Has(strconv.FormatInt(bound, 10)) {
			bound -= step
		}
	}
	return bound
}
