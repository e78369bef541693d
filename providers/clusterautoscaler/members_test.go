package clusterautoscaler_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func node(name, label, value string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: value}}}
}

func TestANodeFindsItsGroup(t *testing.T) {
	const eks, gke = "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool"
	for name, c := range map[string]struct {
		node   *corev1.Node
		groups []string
		want   string
	}{
		"EKS":                 {node("n", eks, "web"), []string{"eks-web-spot-3c4d", "eks-web-1a2b"}, "eks-web-1a2b"},
		"EKS, the longer":     {node("n", eks, "web-spot"), []string{"eks-web-spot-3c4d", "eks-web-1a2b"}, "eks-web-spot-3c4d"},
		"part of a word":      {node("n", eks, "web"), []string{"eks-webhooks-1a2b", "eks-db-3c4d"}, ""},
		"AKS":                 {node("n", "kubernetes.azure.com/agentpool", "spot"), []string{"aks-main-1-vmss", "aks-spot-2-vmss"}, "aks-spot-2-vmss"},
		"GKE, by zone":        {node("gke-c-main-bb-x1", gke, "main"), []string{"a/gke-c-main-aa-grp", "b/gke-c-main-bb-grp"}, "b/gke-c-main-bb-grp"},
		"the node's name":     {node("workers-big-7", "x", "y"), []string{"workers", "workers-big"}, "workers-big"},
		"the only group":      {node("n", "x", "y"), []string{"workers"}, "workers"},
		"a control plane":     {node("n", "node-role.kubernetes.io/control-plane", ""), []string{"workers"}, ""},
		"a node of Karpenter": {node("workers-1", "karpenter.sh/nodepool", "default"), []string{"workers"}, ""},
	} {
		status, got := "", ""
		for _, group := range c.groups {
			status += fmt.Sprintf("Name: %s\nHealth: Healthy (registered=1)\n", group)
		}
		for _, pool := range pools(status, "", c.node) {
			if len(pool.Nodes) > 0 {
				got += pool.Ref.Name
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
