package karpenter

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/topology"
)

// followsType reports whether a label's value is decided by the instance type.
func followsType(key string) bool {
	_, trait, _ := strings.Cut(key, "/")
	return key == corev1.LabelArchStable || cloudSets(key) && (strings.HasPrefix(trait, "instance-") || strings.HasPrefix(trait, "sku-"))
}

// cloudSets reports whether a node may get a label without its NodePool naming it.
func cloudSets(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	switch domain {
	case "karpenter.k8s.aws", "topology.k8s.aws", "eks.amazonaws.com", "karpenter.azure.com", "kubernetes.azure.com", "karpenter.kwok.sh":
		return true
	default:
		return karpv1.WellKnownLabels.Has(key) || karpv1.NormalizedLabels[key] != "" || topology.IsZoneAlias(key)
	}
}

func canonical(key string) string {
	if topology.IsZoneAlias(key) {
		return corev1.LabelTopologyZone
	}
	if normal := karpv1.NormalizedLabels[key]; normal != "" {
		return normal
	}
	return key
}

func normalized(labels map[string][]string) map[string][]string {
	normal := make(map[string][]string, len(labels))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		normal[canonical(key)] = append(normal[canonical(key)], labels[key]...)
	}
	return normal
}
