package topology_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/internal/topology"
)

func TestDomainsOfEachPlatform(t *testing.T) {
	for name, test := range map[string]struct {
		instanceType, label, value string
		family, capacity, pool     string
	}{
		"Karpenter spot":           {"m5.large", "karpenter.sh/capacity-type", "spot", "m5", "spot", "m5.large in z1"},
		"Karpenter on demand":      {"m5.large", "karpenter.sh/capacity-type", "on-demand", "m5", "on-demand", "on-demand"},
		"Karpenter reserved":       {"p5.48xlarge", "karpenter.sh/capacity-type", "reserved", "p5", "on-demand", "on-demand"},
		"EKS node group spot":      {"c6i.xlarge", "eks.amazonaws.com/capacityType", "SPOT", "c6i", "spot", "c6i.xlarge in z1"},
		"EKS node group on demand": {"c6i.xlarge", "eks.amazonaws.com/capacityType", "ON_DEMAND", "c6i", "on-demand", "on-demand"},
		"EKS Auto Mode spot":       {"c7i-flex.large", "karpenter.sh/capacity-type", "spot", "c7i-flex", "spot", "c7i-flex.large in z1"},
		"EKS self-managed spot":    {"t3.small", "node.kubernetes.io/lifecycle", "spot", "t3", "spot", "t3.small in z1"},
		"AKS spot":                 {"Standard_D4s_v5", "kubernetes.azure.com/scalesetpriority", "spot", "Ds_v5", "spot", "Standard_D4s_v5 in z1"},
		"AKS spot, newer label":    {"Standard_D4s_v5", "kubernetes.azure.com/priority", "spot", "Ds_v5", "spot", "Standard_D4s_v5 in z1"},
		"AKS regular":              {"Standard_D4s_v5", "kubernetes.azure.com/priority", "regular", "Ds_v5", "on-demand", "on-demand"},
		"someone's own label":      {"m5.large", "team", "spot", "m5", "on-demand", "on-demand"},
	} {
		labels := map[string]string{string(topology.InstanceType): test.instanceType, string(topology.Zone): "z1", test.label: test.value}
		for key, want := range map[topology.Key]string{
			topology.InstanceType: test.instanceType, topology.InstanceFamily: test.family,
			topology.CapacityType: test.capacity, topology.SpotPool: test.pool,
		} {
			if got, ok := key.Value(labels); got != want || !ok {
				t.Errorf("%s: %s is %q, %t; want %q", name, key, got, ok, want)
			}
			declared := maps.Clone(labels)
			maps.DeleteFunc(declared, func(label, _ string) bool { return !slices.Contains(key.Labels(), label) })
			if got, _ := key.Value(declared); got != want {
				t.Errorf("%s: %s is %q from its Labels alone, want %q", name, key, got, want)
			}
		}
	}
}

func TestANodeWithoutTheLabelIsInNoDomain(t *testing.T) {
	spot := map[string]string{"karpenter.sh/capacity-type": "spot"}
	for _, key := range []topology.Key{topology.Node, topology.Zone, topology.InstanceType, topology.InstanceFamily, topology.SpotPool, "rack"} {
		if got, ok := key.Value(spot); ok {
			t.Errorf("%s is %q, want none", key, got)
		}
	}
}

func TestFamily(t *testing.T) {
	for instanceType, want := range map[string]string{
		"m7g.metal":                "m7g",
		"u-6tb1.56xlarge":          "u-6tb1",
		"Standard_D4ads_v5":        "Dads_v5",
		"Standard_D64ads_v5":       "Dads_v5",
		"Standard_E8-4ds_v5":       "Eds_v5",
		"Standard_DS2_v2":          "DS_v2",
		"Standard_NC24ads_A100_v4": "NCads_A100_v4",
		"Standard_B2ms":            "Bms",
		"n2-standard-4":            "n2",
		"metal":                    "metal",
	} {
		if got := topology.Family(instanceType); got != want {
			t.Errorf("%s: got %q, want %q", instanceType, got, want)
		}
	}
}

func TestNames(t *testing.T) {
	for _, name := range topology.Names() {
		if key, ok := topology.Named(strings.ToUpper(name)); !ok || key.Name() != name {
			t.Errorf("%s gives the key %q, named %q", name, key, key.Name())
		}
	}
	if key, ok := topology.Named("rack"); ok {
		t.Errorf("rack gives the built-in key %q", key)
	}
	if got := topology.Key("rack").Noun(); got != "rack value" {
		t.Errorf("a label's noun is %q", got)
	}
}
