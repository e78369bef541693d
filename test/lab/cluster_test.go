package lab

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpenterv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// One cluster serves all of these, each with a node and an app of its own.
func TestCluster(t *testing.T) {
	c := start(t, Options{Karpenter: true})
	log, err := c.WatchPods(t.Context())
	must(t, err)

	for name, test := range map[string]func(scene){
		"karpenter": karpenterLaunchesANode,
		"dip":       trackerSeesADip,
		"transient": trackerSeesAPodComeAndGo,
		"endpoints": endpointSlicesFill,
		"image":     imageIsNeverReady,
		"held":      nodeHoldsPodsBack,
		"gates":     readinessGatesDecide,
		"crash":     crashedPodStaysDown,
		"owners":    ownerReferencesNeedPermission,
		"failed":    failedNodeLosesItsPods,
		"audit":     writesAreRecorded,
		"loopback":  listenersAreOnLoopback,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(scene{T: t, c: c, name: name, log: log, pods: log.Track("default", name)})
		})
	}
}

func karpenterLaunchesANode(s scene) {
	must(s.T, s.c.AddNodePool(s.Context(), NodePool{Zones: []string{"zone-b"}, Labels: map[string]string{"scene": s.name}}))
	s.deploy(1, func(spec *corev1.PodSpec) {
		spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}
	})
	s.awaitReady(1)

	var node corev1.Node
	must(s.T, s.c.Client.Get(s.Context(), client.ObjectKey{Name: s.list()[0].Spec.NodeName}, &node))
	equal(s.T, "type", node.Labels[corev1.LabelInstanceTypeStable], "c5.xlarge")
	equal(s.T, "zone", node.Labels[corev1.LabelTopologyZone], "zone-b")
	equal(s.T, "capacity type", node.Labels[karpenterv1.CapacityTypeLabelKey], "spot")
	equal(s.T, "CPU capacity", node.Status.Capacity.Cpu().String(), "4")
	must(s.T, s.c.RemoveNode(s.Context(), node.Name))
}

func trackerSeesADip(s scene) {
	s.addNode()
	s.deploy(2, nil)
	s.awaitReady(2)

	since := s.log.Track("default", s.name)
	gone := make(chan string, 1)
	victim := s.list()[0]
	s.log.Subscribe(func(event PodEvent) {
		if event.Type == "DELETED" && event.Pod.UID == victim.UID {
			gone <- event.Pod.Name
		}
	})
	equal(s.T, "fewest Ready before", since.FewestReady(), 2)
	must(s.T, s.c.Client.Delete(s.Context(), &victim))
	equal(s.T, "fewest Ready at once", since.FewestReady(), 1)

	s.awaitReady(2)
	equal(s.T, "fewest Ready afterwards", since.FewestReady(), 1)
	equal(s.T, "created", since.Created(), 1)
	equal(s.T, "removed", since.Removed(), 1)
	if got := since.Nodes(); !maps.Equal(got, map[string]int{s.name: 2}) {
		s.Errorf("Ready pods by node = %v", got)
	}
	s.eventually("the subscriber to see the pod go", func() bool { return len(gone) == 1 })
}

func trackerSeesAPodComeAndGo(s scene) {
	template := s.template()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	must(s.T, s.c.Client.Create(s.Context(), pod))
	must(s.T, s.c.Client.Delete(s.Context(), pod))
	equal(s.T, "created", s.pods.Created(), 1)
	equal(s.T, "removed", s.pods.Removed(), 1)
}

func endpointSlicesFill(s scene) {
	s.addNode()
	s.deploy(2, nil)
	must(s.T, s.c.Apply(s.Context(), `
apiVersion: v1
kind: Service
metadata: {name: endpoints}
spec: {selector: {app: endpoints}, ports: [{port: 80}]}`))

	s.eventually("two distinct ready endpoints", func() bool {
		var list discoveryv1.EndpointSliceList
		must(s.T, s.c.Client.List(s.Context(), &list, client.MatchingLabels{discoveryv1.LabelServiceName: s.name}))
		ready := map[string]bool{}
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					ready[endpoint.Addresses[0]] = true
				}
			}
		}
		return len(ready) == 2
	})
}

func imageIsNeverReady(s scene) {
	s.addNode()
	s.deploy(1, func(spec *corev1.PodSpec) { spec.Containers[0].Image = "app:never-ready" })
	s.awaitProbed(1)
	equal(s.T, "Ready", s.pods.Ready(), 0)
}

func nodeHoldsPodsBack(s scene) {
	s.addNode()
	s.deploy(1, nil)
	s.awaitReady(1)

	must(s.T, s.c.SetNeverReady(s.Context(), s.name, true))
	_, err := s.c.Kubectl(s.Context(), "", "scale", "deployment", s.name, "--replicas=2")
	must(s.T, err)
	s.awaitProbed(2)
	equal(s.T, "Ready while on", s.pods.Ready(), 1)

	must(s.T, s.c.SetNeverReady(s.Context(), s.name, false))
	equal(s.T, "Ready once off", s.pods.Ready(), 2)
}

func readinessGatesDecide(s scene) {
	s.addNode()
	s.deploy(1, func(spec *corev1.PodSpec) {
		spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/gate"}}
	})
	s.awaitProbed(1)
	equal(s.T, "Ready with the gate unset", s.pods.Ready(), 0)

	setGate := func(status corev1.ConditionStatus) {
		patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "example.com/gate", "status": %q}]}}`, status)
		must(s.T, s.c.Client.Status().Patch(s.Context(), &s.list()[0], client.RawPatch(types.StrategicMergePatchType, patch)))
	}
	setGate(corev1.ConditionTrue)
	s.awaitReady(1)
	setGate(corev1.ConditionFalse)
	s.awaitReady(0)
}

func crashedPodStaysDown(s scene) {
	s.addNode()
	s.deploy(2, nil)
	s.awaitReady(2)

	must(s.T, s.c.CrashPod(s.Context(), "default", s.list()[0].Name))
	// Neither time nor new probes bring it back.
	must(s.T, s.c.SetNeverReady(s.Context(), s.name, false))
	time.Sleep(2 * s.c.opts.PodStartDelay)
	equal(s.T, "Ready", s.pods.Ready(), 1)
	table, err := s.c.Kubectl(s.Context(), "", "get", "pod", s.list()[0].Name, "--no-headers")
	must(s.T, err)
	equal(s.T, "kubectl's columns", strings.Join(strings.Fields(table)[1:4], " "), "0/1 CrashLoopBackOff 1")
	wantError(s.T, s.c.CrashPod(s.Context(), "default", "absent"), "not found")
}

func ownerReferencesNeedPermission(s scene) {
	for _, command := range []string{"create role owners --verb=create --resource=configmaps", "create rolebinding owners --role=owners --user=owners"} {
		_, err := s.c.Kubectl(s.Context(), "", strings.Fields(command)...)
		must(s.T, err)
	}
	user, err := s.c.KubeconfigFor(s.name)
	must(s.T, err)
	const owned = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owned",
		"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "blockOwnerDeletion": true}]}}`
	s.eventually("the role to take effect", func() bool {
		_, err = s.c.Kubectl(s.Context(), owned, "--kubeconfig", user, "create", "--validate=false", "--filename=-")
		return err == nil || !strings.Contains(err.Error(), "cannot create resource")
	})
	wantError(s.T, err, "cannot set blockOwnerDeletion")
}

func failedNodeLosesItsPods(s scene) {
	s.addNode()
	s.deploy(1, nil)
	s.awaitReady(1)

	must(s.T, s.c.FailNode(s.Context(), s.name))
	equal(s.T, "Ready", s.pods.Ready(), 0)
	must(s.T, s.c.Client.Delete(s.Context(), &s.list()[0]))
	time.Sleep(3 * s.c.opts.PodStopDelay)
	left, err := s.c.podsOn(s.Context(), s.name)
	must(s.T, err)
	equal(s.T, "pods stuck on the failed node", len(left), 1)

	must(s.T, s.c.RemoveNode(s.Context(), s.name))
	left, err = s.c.podsOn(s.Context(), s.name)
	must(s.T, err)
	equal(s.T, "pods on the removed node", len(left), 0)
}

func writesAreRecorded(s scene) {
	user, err := s.c.KubeconfigFor("nobody", "guests")
	must(s.T, err)
	account, err := s.c.KubeconfigForServiceAccount(s.Context(), "default", "default")
	must(s.T, err)

	for name, kubeconfig := range map[string]string{"nobody": user, "system:serviceaccount:default:default": account} {
		who, err := s.c.Kubectl(s.Context(), "", "--kubeconfig", kubeconfig, "auth", "whoami")
		if err != nil || !strings.Contains(who, name) {
			s.Errorf("whoami as %s = %q, %v", name, who, err)
		}
		_, err = s.c.Kubectl(s.Context(), "", "--kubeconfig", kubeconfig, "delete", "pod", "absent")
		wantError(s.T, err, "Forbidden")

		writes, err := s.c.Writes(name)
		must(s.T, err)
		equal(s.T, "writes of "+name, fmt.Sprint(writes), "[delete pods default/absent]")
	}

	s.deploy(1, nil)
	s.eventually("the ReplicaSet controller to create a pod under its own name", func() bool {
		writes, err := s.c.Writes("system:serviceaccount:kube-system:replicaset-controller")
		must(s.T, err)
		return slices.ContainsFunc(writes, func(w Write) bool { return w.Verb == "create" && w.Resource == "pods" && w.Code == 201 })
	})
}

func TestSchedulerOnlyBindsPods(t *testing.T) {
	s := scene{T: t, c: start(t, Options{SchedulerOnly: true}), name: "bound"}
	s.addNode()
	template := s.template()
	must(t, s.c.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}))
	s.eventually("the pod to be bound", func() bool { return s.list()[0].Spec.NodeName == s.name })
	equal(t, "processes", len(s.c.started()), 3)

	processes := s.c.started()
	s.c.Stop()
	for _, p := range processes {
		if alive(p.cmd.Process.Pid) {
			t.Errorf("%s outlived Stop", p.name)
		}
	}
	if _, err := os.Stat(s.c.Dir); !os.IsNotExist(err) {
		t.Errorf("%s outlived Stop", s.c.Dir)
	}
	_, err := s.c.Run("late", "sleep", "60")
	wantError(t, err, "stopped")
}

func TestStartRejectsBadOptions(t *testing.T) {
	_, err := Start(t.Context(), Options{Karpenter: true, SchedulerOnly: true})
	wantError(t, err, "cannot have Karpenter")
	_, err = Start(t.Context(), Options{PodStopDelay: -time.Second})
	wantError(t, err, "negative")
}

// scene is one test's corner of a cluster: its node and its app share its name.
type scene struct {
	*testing.T
	c    *Cluster
	name string
	log  *PodLog
	pods *Tracker
}

func (s scene) addNode() {
	s.Helper()
	must(s.T, s.c.AddNode(s.Context(), Node{Name: s.name, Labels: map[string]string{"scene": s.name}}))
}

func (s scene) template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: s.name, Labels: map[string]string{"app": s.name}},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{"scene": s.name},
			Containers:   []corev1.Container{{Name: "app", Image: "app"}},
		},
	}
}

func (s scene) deploy(replicas int32, change func(*corev1.PodSpec)) {
	s.Helper()
	template := s.template()
	if change != nil {
		change(&template.Spec)
	}
	must(s.T, s.c.Client.Create(s.Context(), &appsv1.Deployment{
		ObjectMeta: template.ObjectMeta,
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
		},
	}))
}

func (s scene) list() []corev1.Pod {
	s.Helper()
	var list corev1.PodList
	must(s.T, s.c.Client.List(s.Context(), &list, client.MatchingLabels{"app": s.name}))
	return list.Items
}

func (s scene) awaitReady(want int) {
	s.Helper()
	s.eventually(fmt.Sprint(want, " Ready pods"), func() bool { return s.pods.Ready() == want })
}

// awaitProbed waits until KWOK has given its verdict on so many running pods.
func (s scene) awaitProbed(want int) {
	s.Helper()
	s.eventually(fmt.Sprint(want, " probed pods"), func() bool {
		probed := slices.DeleteFunc(s.list(), func(pod corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || len(pod.Status.ContainerStatuses) == 0
		})
		return len(probed) == want
	})
}

func (s scene) eventually(what string, done func() bool) {
	s.Helper()
	eventually(s.T, what, done)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	must(t, Wait(t.Context(), time.Minute, what, func(context.Context) (bool, error) { return done(), nil }))
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		// Printed as well, so that go test in this folder shows it without -v.
		fmt.Fprintf(os.Stderr, "SKIPPED %s: it starts a cluster; run without -short\n", t.Name())
		t.Skip("it starts a cluster; run without -short")
	}
}

func start(t *testing.T, opts Options) *Cluster {
	t.Helper()
	skipIfShort(t)
	opts.Progress = t.Output()
	c, err := Start(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs())
		}
		c.Stop()
	})
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}
