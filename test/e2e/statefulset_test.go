package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// withVolumes gives each member a volume in zone-a.
func (w *world) withVolumes(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	w.Helper()
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}}
	for i := range *set.Spec.Replicas {
		name := fmt.Sprintf("%s-%d", set.Name, i)
		w.create(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
			Capacity: size, AccessModes: modes,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk.test", VolumeHandle: name}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: zone, Operator: corev1.NodeSelectorOpIn, Values: []string{"zone-a"}}},
			}}}},
		}})
	}
	return set
}

func TestStatefulSetMembersMoveOneAtATimeAndStayWithTheirVolumes(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(w.withVolumes(statefulSet("db", 3, fixture.PreferApart(hostname), fixture.CPU("1"))), budget("db", 2))
	db := w.ready("db", 3)
	w.addNode(lab.Node{Name: "far", Zone: "zone-b"})
	w.startController(modeAll)
	w.tells("db", "ReplicasClumped", "is in zone-a")
	w.expect("pods stopped with no place in their volumes' zone", db.Removed(), 0)

	// The second has room for a member or its placeholder, but not for both.
	w.addNodes("worker-2")
	w.addNode(lab.Node{Name: "worker-3", CPU: "1500m"})
	w.stands("db", hostname, 1, 1, 1)
	status := w.ends("db", v1alpha1.PhaseSucceeded)
	if status.Steps[0].Action != v1alpha1.ActionReserveCapacity || status.Steps[0].Replacement == nil {
		t.Errorf("the repair did not begin with a placeholder: %+v", status.Steps[0])
	}
	w.expect("fewest Ready", db.FewestReady(), 2)
	w.expect("pods stopped", db.Removed(), 2)
	for _, pod := range w.podsOf("db") {
		if a := pod.Spec.Affinity.NodeAffinity; a != nil && a.RequiredDuringSchedulingIgnoredDuringExecution != nil {
			t.Errorf("%s is no surplus pod, and got a required term", pod.Name)
		}
	}
}

func TestAMemberIsEvictedOnlyOnceKarpenterHasBroughtItsPlace(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.addNodes("worker-1")
	w.create(annotated(statefulSet("db", 2, fixture.CPU("1800m")), v1alpha1.AnnotationRepair, "true"))
	db := w.ready("db", 2)
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.xlarge"}}))
	w.create(daemonSet("logs", fixture.CPU("500m")))
	w.startController(modeAnnotated + daemonSets)

	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.stands("logs", hostname, 1, 1)
	w.stands("db", hostname, 1, 1)
	w.expect("fewest Ready", db.FewestReady(), 1)
	w.expect("pods stopped", db.Removed(), 1)
	w.leftNothing()
}

func TestARecreateDeploymentIsNeverRunTwiceOrBesideAnUnreadySibling(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	d := deployment("web", 2, fixture.PreferApart(hostname))
	d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	w.must(w.SetNeverReady(w.ctx, "worker-1", true))
	w.create(d)
	w.until("the pods to be bound", func() bool {
		pods := w.podsOf("web")
		return len(pods) == 2 && pods[0].Spec.NodeName != "" && pods[1].Spec.NodeName != ""
	})
	w.addNodes("worker-2")
	w.startController(modeAll + "settleTime: 3s\n")
	w.tells("web", "ReplicasClumped", "until all its replicas are available")

	web := w.pods.Track(namespace, "web")
	w.must(w.SetNeverReady(w.ctx, "worker-1", false))
	status := w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 1, 1)
	w.expect("pods stopped", web.Removed(), 1)
	if last := status.Steps[len(status.Steps)-1]; last.Action != v1alpha1.ActionEvictPod {
		t.Errorf("the pod was taken by %s", last.Action)
	}
	w.leftNothing()
}

func TestFixRepairsOnRequestAndOnlyWhatTheConfigurationAllows(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	apart := fixture.PreferApart(hostname)
	w.create(deployment("web", 2, apart), annotated(deployment("opted-out", 2, apart), v1alpha1.AnnotationRepair, "false"), deployment("other", 2, apart))
	web, optedOut, other := w.ready("web", 2), w.ready("opted-out", 2), w.ready("other", 2)
	w.addNodes("worker-2")
	fix := func(want int, text string, args ...string) {
		t.Helper()
		if stdout, stderr, exit := w.elbowroom(append([]string{"fix"}, args...)...); exit != want || !strings.Contains(stdout+stderr, text) {
			t.Errorf("fix %v exited %d, want %d and %q:\n%s%s", args, exit, want, text, stdout, stderr)
		}
	}
	fix(2, "", "deploy/web", "--yes")
	w.startController(modeAnnotated + "settleTime: 1h\nlimits: {canaryTime: 1s}\n")
	fix(1, "MovePod", "deploy/web")
	w.expect("Remediations after a question with no answer", len(w.remediations()), 0)
	fix(0, "Succeeded", "deploy/web", "--yes")
	w.stands("web", hostname, 1, 1)
	w.expect("fewest Ready", web.FewestReady(), 2)

	request := func(name string) {
		w.create(&v1alpha1.Remediation{ObjectMeta: named(name), Spec: v1alpha1.RemediationSpec{Subject: v1alpha1.Subject{Kind: "Deployment", Name: name}}})
		w.ends(name, v1alpha1.PhaseRefused)
	}
	request("opted-out")
	request("missing")
	w.must(w.controller.Stop())
	w.startController(modeAnnotated + "allowRequests: false\n")
	request("other")
	time.Sleep(time.Second)
	w.expect("pods created against the configuration", optedOut.Created()+other.Created(), 0)
	w.leftNothing()
}
