package karpenter

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/topology"
)

// traitOf gives a label's name without its domain.
func traitOf(key string) string { return key[strings.IndexByte(key, '/')+1:] }

// followsType reports whether a label's value is decided by the instance type.
func (p *provider) followsType(key string) bool {
	if key == corev1.LabelArchStable || key == corev1.LabelInstanceTypeStable {
		return true
	}
	trait := traitOf(key)
	ours := slices.ContainsFunc(p.domains, func(domain string) bool {
		return strings.HasPrefix(key, domain) && (domain != "" || strings.HasPrefix(key, "karpenter."))
	})
	return ours && (strings.HasPrefix(trait, "instance-") || strings.HasPrefix(trait, "sku-")) && !slices.Contains(p.wellKnown, key)
}

// sets reports whether a node may get a label without its NodePool naming it. Karpenter launches nothing for a pod that selects any other.
func (p *provider) sets(key string) bool {
	return karpv1.WellKnownLabels.Has(key) || p.followsType(key) || slices.ContainsFunc(p.wellKnown, func(known string) bool {
		return key == known || (strings.HasSuffix(known, "-") || strings.HasSuffix(known, "/")) && strings.HasPrefix(key, known)
	})
}

func namesDevice(key string) bool {
	return strings.Contains(key, "-gpu-") || strings.Contains(key, "-accelerator-")
}

// derivation is how a label follows from another.
type derivation struct {
	from string
	// value is nil for a copy.
	value func(string) string
}

// derived gives how a label follows from another, if it does.
func (c *class) derived(key string) (derivation, bool) {
	either := func(special, then, otherwise string) func(string) string {
		return func(value string) string {
			if value == special {
				return then
			}
			return otherwise
		}
	}
	switch {
	case key == labelZoneID && c.subnets != nil:
		return derivation{corev1.LabelTopologyZone, func(zone string) string { return c.subnets[zone] }}, true
	case c.cloud != azure:
	case key == "topology.disk.csi.azure.com/zone":
		return derivation{corev1.LabelTopologyZone, func(zone string) string { return either(topology.NoZone, "", zone)(zone) }}, true
	case key == "karpenter.azure.com/placement-scope":
		return derivation{corev1.LabelTopologyZone, either(topology.NoZone, "regional", "zonal")}, true
	case key == "kubernetes.azure.com/priority" || key == "kubernetes.azure.com/scalesetpriority":
		return derivation{karpv1.CapacityTypeLabelKey, either(karpv1.CapacityTypeSpot, "spot", "regular")}, true
	}
	return derivation{from: canonical(key)}, canonical(key) != key
}

// canonical gives the label of which a key is an older or a CSI driver's name, or else the key.
func canonical(key string) string {
	if topology.IsZoneAlias(key) {
		return corev1.LabelTopologyZone
	}
	if normal := karpv1.NormalizedLabels[key]; normal != "" {
		return normal
	}
	return key
}

// normalized gives the labels that offers must differ in, so that they differ in those asked for and in those that the pool requires.
func (c *catalogue) normalized(asked map[string][]string) map[string][]string {
	normal := make(map[string][]string, len(asked))
	for _, key := range slices.Sorted(maps.Keys(asked)) {
		if d, ok := c.derived(key); ok && d.from != canonical(key) {
			normal[d.from] = slices.Clip(normal[d.from])
		} else {
			normal[canonical(key)] = append(normal[canonical(key)], asked[key]...)
		}
	}
	for key := range c.requirements {
		if d, ok := c.derived(key); ok {
			normal[d.from] = slices.Clip(normal[d.from])
		}
	}
	return normal
}
