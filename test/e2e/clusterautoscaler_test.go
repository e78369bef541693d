package e2e_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/lab"
)

// fixedGroups are groups that no cloud stands behind, one for each type.
type fixedGroups []string

func (types fixedGroups) groups() (groups []nodeGroup) {
	for _, name := range types {
		group := strings.ReplaceAll(name, ".", "-")
		groups = append(groups, nodeGroup{name: group, labels: map[string]string{
			"kwok-nodegroup": group, instanceType: name, zone: "zone-a", corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		}})
	}
	return groups
}

func (fixedGroups) resize(string, int) error { return nil }

// startClusterAutoscaler runs the binary that ELBOWROOM_CLUSTER_AUTOSCALER names, with its KWOK provider and eager scale-down, or else the stand-in.
func (w *world) startClusterAutoscaler(groups fixedGroups) {
	w.Helper()
	binary := os.Getenv("ELBOWROOM_CLUSTER_AUTOSCALER")
	if binary == "" {
		w.Log("ELBOWROOM_CLUSTER_AUTOSCALER is not set, so a stand-in grows and shrinks the groups")
		w.startScaler(groups)
		return
	}
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("8Gi"), corev1.ResourcePods: resource.MustParse("30")}
	templates := corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	for _, group := range groups.groups() {
		templates.Items = append(templates.Items, corev1.Node{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
			ObjectMeta: metav1.ObjectMeta{Name: group.name, Labels: group.labels, Annotations: map[string]string{"cluster-autoscaler.kwok.nodegroup/max-count": "10"}},
			Status:     corev1.NodeStatus{Capacity: size, Allocatable: size},
		})
	}
	encoded, err := json.Marshal(templates)
	w.must(err)
	const provider = "{apiVersion: v1alpha1, readNodesFrom: configmap, nodegroups: {fromNodeLabelKey: kwok-nodegroup}, nodes: {skipTaint: true}, configmap: {name: kwok-provider-templates}}"
	w.create(&corev1.ConfigMap{ObjectMeta: named("kwok-provider-config"), Data: map[string]string{"config": provider}},
		&corev1.ConfigMap{ObjectMeta: named("kwok-provider-templates"), Data: map[string]string{"templates": string(encoded)}})
	process, err := w.RunWithEnv("cluster-autoscaler", binary, []string{"KUBECONFIG=" + w.Kubeconfig, "KWOK_PROVIDER_MODE=local", "POD_NAMESPACE=" + namespace},
		"--kubeconfig="+w.Kubeconfig, "--cloud-provider=kwok", "--address=127.0.0.1:0", "--leader-elect=false", "--scan-interval=2s", "--v=2",
		"--scale-down-unneeded-time=10s", "--scale-down-delay-after-add=0s", "--scale-down-delay-after-failure=0s", "--unremovable-node-recheck-timeout=2s")
	w.must(err)
	w.Cleanup(func() {
		if log := process.Log(); w.Failed() {
			w.Logf("the end of cluster-autoscaler's log:\n%s", log[max(0, len(log)-4000):])
		}
	})
}

func TestWithNoCredentialsReplicasReachAGroupAtZeroAndStayApart(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.startClusterAutoscaler(fixedGroups{"m5.large", "c5.large"})
	web := w.twoAnnotatedReplicas()
	w.stands("web", instanceType, 2)
	w.startController(modeAnnotated)

	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", instanceType, 1, 1)
	w.holds("web")
	w.expect("fewest Ready", web.FewestReady(), 2)

	// It was the pins that held: without the annotation, the scale-down packs the replicas together.
	w.kubectl("annotate", "deployment/web", v1alpha1.AnnotationSpread+"-")
	w.stands("web", instanceType, 2)
}
