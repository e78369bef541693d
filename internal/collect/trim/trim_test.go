package trim_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/elbowroom/elbowroom/internal/collect/trim"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// People attach snapshots to bug reports.
func TestTrimmingDropsWhatIsPrivateAndKeepsWhatPlacesAPod(t *testing.T) {
	const private, kept = "private-value", "kept-value"
	c := fixture.New()
	leaky := func(t *corev1.PodTemplateSpec) {
		main := &t.Spec.Containers[0]
		main.Image, main.Args, main.Env = private, []string{private}, []corev1.EnvVar{{Name: "TOKEN", Value: private}}
		fixture.Annotation("example.com/note", private)(t)
		fixture.Volume("key", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: private}})(t)
		fixture.Volume("host", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: private}})(t)
	}
	node := c.Node(fixture.Node{Name: "a", Taints: []corev1.Taint{fixture.Taint(kept)}})
	node.Status.Addresses = []corev1.NodeAddress{{Address: private}}
	_, volume := c.Claim("default", "data", kept)
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "ebs", VolumeHandle: private}
	for name, object := range map[string]runtime.Object{
		"a pod's claim":           c.Pod("web", "a", leaky, fixture.Mount(kept)),
		"a template's toleration": c.DaemonSet("agent", leaky, fixture.Tolerate(kept)).DaemonSet,
		"Elbowroom's annotation":  c.StatefulSet("db", leaky).Annotate("elbowroom.dev/spread", kept).StatefulSet,
		"a tool's sign":           c.Deployment("web", leaky).Annotate("meta.helm.sh/release-name", kept).Annotate(corev1.LastAppliedConfigAnnotation, private).Deployment,
		"a node's taint":          node,
		"a volume's zone":         volume,
		"the autoscaler's status": &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: trim.AutoscalerStatusName}, Data: map[string]string{"status": kept, "other": private}},
	} {
		trim.Object(object)
		if text, err := json.Marshal(object); err != nil || strings.Contains(string(text), private) || !strings.Contains(string(text), kept) {
			t.Errorf("%s: got %s, %v", name, text, err)
		}
		// A saved snapshot is trimmed again when it is opened.
		again := object.DeepCopyObject()
		trim.Object(again)
		if diff := cmp.Diff(object, again); diff != "" {
			t.Errorf("%s, a second time: %s", name, diff)
		}
	}
}

func TestTheDigestChangesOnlyWithWhatStartsARollout(t *testing.T) {
	// The fixture's Deployments come with a digest, as a copied manifest might, which must not be believed.
	digest := func(options ...fixture.Option) string {
		web := fixture.New().Deployment("web", options...).Deployment
		trim.Object(web)
		return web.Annotations[snapshot.AnnotationTemplateDigest]
	}
	for name, test := range map[string]struct {
		change  fixture.Option
		rollout bool
	}{
		"an image, which is trimmed": {func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = "other" }, true},
		"a request":                  {fixture.CPU("200m"), true},
		"a default, spelled out":     {func(t *corev1.PodTemplateSpec) { t.Spec.DNSPolicy = corev1.DNSClusterFirst }, false},
		"an earlier restart":         {fixture.Annotation("kubectl.kubernetes.io/restartedAt", "yesterday"), false},
	} {
		if got := digest(test.change) != digest(); got != test.rollout {
			t.Errorf("%s: changed is %t", name, got)
		}
	}
}

func TestOnlyEventsAndConfigMapsAboutCapacityAreWanted(t *testing.T) {
	for object, want := range map[runtime.Object]bool{
		&corev1.Event{Reason: "FailedScheduling"}:                                         true,
		&corev1.Event{ReportingController: "karpenter"}:                                   true,
		&corev1.Event{Source: corev1.EventSource{Component: "cluster-autoscaler"}}:        true,
		&corev1.Event{Reason: "Pulled", ReportingController: "kubelet"}:                   false,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: trim.AutoscalerStatusName}}: true,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}:                false,
	} {
		if got := trim.Wanted(object); got != want {
			t.Errorf("got %t for %v", got, object)
		}
	}
}
