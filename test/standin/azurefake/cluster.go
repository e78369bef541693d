package azurefake

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Source is a pool that the user has made.
type Source struct {
	Name, Size string
	// Zones is empty for a pool without zones.
	Zones      []string
	Count, Max int
	Spot       bool
	Labels     map[string]string
	// Taints are written key=value:Effect.
	Taints []string
	Tags   map[string]string
	// Properties is a JSON object of further properties, by their names on the wire. It overrides the fields above.
	Properties string
}

// AddPool seeds a pool, or replaces the one of that name. It is ready at once, and no rule is applied to it.
func (s *Server) AddPool(source Source) error {
	wanted, others := defaults(), fields{}
	wanted.VMSize, wanted.Zones, wanted.Count = source.Size, apiZones(source.Zones), source.Count
	wanted.Labels, wanted.Taints, wanted.Tags = maps.Clone(source.Labels), source.Taints, maps.Clone(source.Tags)
	if source.Max > 0 {
		wanted.AutoScaling, wanted.MinCount, wanted.MaxCount = true, new(0), source.Max
	}
	if source.Spot {
		wanted.Priority = "Spot"
	}
	properties := []byte(cmp.Or(source.Properties, "{}"))
	if err := cmp.Or(json.Unmarshal(properties, &wanted), json.Unmarshal(properties, &others)); err != nil {
		return fmt.Errorf("the properties of pool %s: %w", source.Name, err)
	}
	s.locked(func() { s.change(s.addPool(source.Name, wanted, others), succeeded, nil) })
	return nil
}

// Pool is an agent pool as it stands.
type Pool struct {
	Name string
	// ScaleSet is the group's name in cluster-autoscaler's status.
	ScaleSet string
	Size     string
	// Zone is the first of its zones, or NoZone.
	Zone string
	// Labels and Taints are those of a node in that zone, with all that AKS and the kubelet add but the host name.
	Labels          map[string]string
	Taints          []corev1.Taint
	CPUs, MemoryGiB int
	MaxPods         int
	Count, Max      int
	// State is the provisioning state. Ready says that it is Succeeded, or Failed with nodes.
	State string
	Ready bool
	Tags  map[string]string
}

// Pools lists the pools by name: the user's too, and those that are being created or deleted.
func (s *Server) Pools() (pools []Pool) {
	s.locked(func() {
		for _, pool := range s.sortedPools() {
			pools = append(pools, s.describe(pool))
		}
	})
	return pools
}

func (s *Server) describe(p *agentPool) Pool {
	sku, _ := s.sku(p.VMSize)
	shown := p.shown()
	pool := Pool{
		Name: p.name, ScaleSet: p.scaleSet, Size: p.VMSize, Zone: p.zoneLabels()[0], Labels: shown.Labels,
		CPUs: sku.CPUs, MemoryGiB: sku.MemoryGiB, MaxPods: p.MaxPods, Count: p.Count, Max: p.MaxCount,
		State: p.state, Ready: p.state == succeeded || p.state == failed && p.Count > 0, Tags: maps.Clone(p.Tags),
	}
	maps.Copy(pool.Labels, map[string]string{
		corev1.LabelInstanceTypeStable: p.VMSize,
		corev1.LabelTopologyRegion:     Region,
		corev1.LabelTopologyZone:       pool.Zone,
		corev1.LabelOSStable:           strings.ToLower(p.OSType),
		corev1.LabelArchStable:         strings.Replace(strings.ToLower(sku.capabilities()["CpuArchitectureType"]), "x64", "amd64", 1),
		"agentpool":                    p.name,
		aksPrefix + "agentpool":        p.name,
		aksPrefix + "mode":             strings.ToLower(p.Mode),
		aksPrefix + "priority":         strings.ToLower(cmp.Or(p.Priority, "Regular")),
	})
	for _, taint := range shown.Taints {
		pair, effect, _ := strings.Cut(taint, ":")
		key, value, _ := strings.Cut(pair, "=")
		pool.Taints = append(pool.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return pool
}

// SetCount plays cluster-autoscaler. It fails, and the count stays, where a shortage or the quota stops the launch.
func (s *Server) SetCount(name string, count int) error {
	return s.withPool(name, func(pool *agentPool) error {
		if pool.isBusy() {
			return fmt.Errorf("pool %s is %s", name, pool.state)
		}
		if count < 0 || pool.AutoScaling && count > pool.MaxCount {
			return fmt.Errorf("pool %s cannot have %d nodes", name, count)
		}
		failure, stage := s.overQuota(pool.settings, count-pool.machines), s.shortage(pool.settings)
		if count > pool.machines && stage != Never {
			failure = allocationFailure()
		}
		if failure != nil {
			if stage != AtLaunchUnreported {
				s.change(pool, failed, failure)
			}
			return failure
		}
		// The autoscaler writes to the scale set, so the pool's ETag stays.
		if pool.Count, pool.machines = count, count; pool.state == failed && count > 0 {
			s.change(pool, succeeded, nil)
		}
		return nil
	})
}

// SetMachines changes a pool's scale set in a way that its count does not show yet.
func (s *Server) SetMachines(name string, machines int) error {
	return s.withPool(name, func(pool *agentPool) error {
		pool.machines = machines
		return nil
	})
}

// Touch changes a pool's ETag, as an edit by someone else does.
func (s *Server) Touch(name string) error {
	return s.withPool(name, func(pool *agentPool) error {
		s.change(pool, pool.state, pool.failure)
		return nil
	})
}

func (s *Server) withPool(name string, do func(*agentPool) error) (err error) {
	s.locked(func() {
		if pool := s.pools[name]; pool != nil {
			err = do(pool)
		} else {
			err = fmt.Errorf("there is no pool %s", name)
		}
	})
	return err
}
