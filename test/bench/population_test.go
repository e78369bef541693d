package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/fixture"
)

const (
	namespace   = "shop"
	replicas    = 10
	appsPerNode = 3
	// One workload in clumpedShare stands in a single zone, and one in annotatedShare asks for a spread.
	clumpedShare   = 100
	annotatedShare = 10
)

// population is a cluster in three zones, with 30 pods to a node. Each Deployment has a hard spread over zones.
type population struct {
	nodes int
	// stuck gives every third Deployment a Pending pod, whose anti-affinity allows one replica in each zone.
	stuck bool
	// apart gives every pod a required anti-affinity to its siblings.
	apart bool

	node       corev1.Node
	deployment appsv1.Deployment
	set        appsv1.ReplicaSet
	pod        corev1.Pod
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (p population) load(b *testing.B) *population {
	b.Helper()
	content, err := os.ReadFile("testdata/parts.yaml")
	must(b, err)
	parts := strings.Split(string(content), "---\n")
	for i, object := range []metav1.Object{&p.node, &p.deployment, &p.set, &p.pod} {
		must(b, yaml.UnmarshalStrict([]byte(parts[i]), object))
	}
	return &p
}

func (p *population) apps() int { return p.nodes * appsPerNode }

func rename(object metav1.Object, name string) {
	object.SetName(name)
	object.SetUID(types.UID("0a1b2c3d-0000-4000-8000-" + name))
}

func (p *population) nodeAt(n int) *corev1.Node {
	node := p.node.DeepCopy()
	rename(node, fmt.Sprint("node-", n))
	node.Labels[corev1.LabelHostname], node.Labels[corev1.LabelTopologyZone] = node.Name, "zone-"+string("abc"[n%3])
	return node
}

type app struct {
	deployment *appsv1.Deployment
	set        *appsv1.ReplicaSet
	pods       []*corev1.Pod
}

func (p *population) appAt(n int) app {
	a, name := app{deployment: p.deployment.DeepCopy(), set: p.set.DeepCopy()}, fmt.Sprint("app-", n)
	stuck := p.stuck && n%appsPerNode == 0
	dress := func(meta *metav1.ObjectMeta, spec *corev1.PodSpec) {
		meta.Labels["app"] = name
		t := corev1.PodTemplateSpec{ObjectMeta: *meta, Spec: *spec}
		if fixture.HardSpread(corev1.LabelTopologyZone)(&t); p.apart {
			fixture.RequireApart(corev1.LabelHostname)(&t)
		}
		if stuck {
			fixture.RequireApart(corev1.LabelTopologyZone)(&t)
		}
		*spec = t.Spec
	}
	rename(a.deployment, name)
	rename(a.set, name+"-"+a.set.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	a.deployment.Labels["app"], a.deployment.Spec.Selector.MatchLabels["app"], a.set.Labels["app"], a.set.Spec.Selector.MatchLabels["app"] = name, name, name, name
	dress(&a.deployment.Spec.Template.ObjectMeta, &a.deployment.Spec.Template.Spec)
	dress(&a.set.Spec.Template.ObjectMeta, &a.set.Spec.Template.Spec)
	if n%annotatedShare == 0 {
		a.deployment.Annotations = map[string]string{v1alpha1.AnnotationSpread: "zone"}
	}
	for k := range replicas {
		pod, at := p.pod.DeepCopy(), n*replicas%p.nodes+k
		rename(pod, fmt.Sprintf("%s-%d", a.set.Name, k))
		dress(&pod.ObjectMeta, &pod.Spec)
		if n%clumpedShare == 1 {
			at = (n + k) % (p.nodes / 3) * 3
		}
		if pod.Spec.NodeName = fmt.Sprint("node-", at); stuck && k == 0 {
			pod.Spec.NodeName = ""
			pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}
		}
		a.pods = append(a.pods, pod)
	}
	a.link()
	return a
}

// link points the owner references at the owners as they are now.
func (a app) link() {
	own := func(child, owner *metav1.ObjectMeta) {
		child.OwnerReferences[0].Name, child.OwnerReferences[0].UID = owner.Name, owner.UID
	}
	own(&a.set.ObjectMeta, &a.deployment.ObjectMeta)
	for _, pod := range a.pods {
		own(&pod.ObjectMeta, &a.set.ObjectMeta)
	}
}
