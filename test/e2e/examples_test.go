package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

const examplesFolder = "../../examples"

// example is a file in examples/. Its name is also its namespace and the label of its nodes, so that examples can share a cluster.
type example struct {
	name string
	// nodes are there from the start; an example without any runs under Karpenter.
	nodes []lab.Node
	// Once the pods run, the later nodes are added and kubectl is run with then.
	later []lab.Node
	then  string
	// spare nodes come last, as a place for the pods that the patch displaces.
	spare []lab.Node

	subject string
	reason  v1alpha1.Reason
	// says is in the message and in the file's header.
	says string
	// patch is in the first printed patch, which is applied. It is empty where none may be printed.
	patch string
}

func examples() []example {
	one, two := make([]lab.Node, 1), make([]lab.Node, 2)
	tainted := func(key string) lab.Node { return lab.Node{Taints: []corev1.Taint{fixture.Taint(key)}} }
	return []example{
		{
			name: "replicas-clumped", nodes: one, later: one, subject: "deployment/web", reason: v1alpha1.ReasonReplicasClumped,
			says: "against its preferred anti-affinity by node", patch: `"whenUnsatisfiable":"DoNotSchedule"`,
		},
		{
			name: "spread-skewed", nodes: two, later: one, subject: "deployment/proxy", reason: v1alpha1.ReasonReplicasClumped,
			says: "replicas stand 2/1/0", patch: `"matchLabelKeys":["pod-template-hash"]`,
		},
		{
			name: "single-point-of-failure", nodes: one, later: []lab.Node{{Zone: "zone-b"}}, subject: "deployment/web",
			reason: v1alpha1.ReasonSinglePointOfFailure, says: "and go down with it", patch: `"topologyKey":"topology.kubernetes.io/zone"`,
		},
		{
			name: "rollout-deadlock", nodes: two, then: "rollout restart deployment/web", subject: "deployment/web",
			reason: v1alpha1.ReasonRolloutDeadlock, says: "could run but for the old one's pods", patch: `"maxSurge":0`,
		},
		{
			name: "daemonset-rollout-deadlock", nodes: one, then: "rollout restart daemonset/agent", subject: "daemonset/agent",
			reason: v1alpha1.ReasonRolloutDeadlock, says: "with maxSurge the old pod stays", patch: `"maxSurge":0`,
		},
		{
			name: "tainted-domain", nodes: []lab.Node{{}, {}, tainted("reserved")}, subject: "deployment/web",
			reason: v1alpha1.ReasonUnreachableDomain, says: "which the pod can never use", patch: `"nodeTaintsPolicy":"Honor"`,
		},
		{
			name: "min-domains", nodes: []lab.Node{{}, {Zone: "zone-b"}}, subject: "deployment/web",
			reason: v1alpha1.ReasonNotEnoughDomains, says: "minDomains 3 but can use only 2 zones", patch: `"minDomains":2`,
		},
		{
			name: "not-enough-nodes", nodes: two, subject: "deployment/web",
			reason: v1alpha1.ReasonNotEnoughDomains, says: "3 replicas need 3 nodes, and only 2 exist", patch: `"replicas":2`,
		},
		{
			name: "daemonset-no-room", nodes: one, spare: one, then: "set resources daemonset/agent --requests=cpu=1500m", subject: "daemonset/agent",
			reason: v1alpha1.ReasonDaemonSetNoRoom, says: "needs 1500m cpu", patch: `"priorityClassName":"system-node-critical"`,
		},
		{
			name: "daemonset-outranked", nodes: one, subject: "daemonset/agent",
			reason: v1alpha1.ReasonDaemonSetOutranked, says: "its pod can be preempted on 1 node", patch: `"priorityClassName":"example-agents"`,
		},
		{
			name: "pod-too-large", nodes: one, then: "scale deployment/worker --replicas=1", subject: "deployment/worker",
			reason: v1alpha1.ReasonPodTooLarge, says: "beside the DaemonSets", patch: `"cpu":"3500m"`,
		},
		{
			name: "host-port-conflict", nodes: one, then: "scale deployment/web --replicas=1", subject: "deployment/web",
			reason: v1alpha1.ReasonHostPortConflict, says: "DaemonSet/agent holds host port 9200/TCP",
		},
		{
			name: "invalid-annotation", nodes: one, subject: "deployment/web",
			reason: v1alpha1.ReasonInvalidAnnotation, says: "elbowroom.dev/spread on the Deployment",
		},
		{
			name: "ineffective-rule", nodes: one, later: one, subject: "deployment/web",
			reason: v1alpha1.ReasonIneffectiveRule, says: "the scheduler counts no pod", patch: `"matchLabels":{"app":"web"}`,
		},
		{
			name: "spreads-conflict", nodes: []lab.Node{{}, {}, {}, {Zone: "zone-b"}}, subject: "deployment/web",
			reason: v1alpha1.ReasonNotEnoughDomains, says: "cannot both hold for 4 replicas", patch: `"maxSkew":2`,
		},
		{name: "drain-blocked", nodes: one, subject: "deployment/web", reason: v1alpha1.ReasonDrainBlocked, says: "PodDisruptionBudget web never allows an eviction"},
		{name: "unschedulable", nodes: one, subject: "deployment/web", reason: v1alpha1.ReasonUnschedulable, says: "it fits no node that exists"},
		{
			name: "waiting-for-capacity", nodes: []lab.Node{tainted("node.cilium.io/agent-not-ready")}, subject: "deployment/web",
			reason: v1alpha1.ReasonWaitingForCapacity, says: "is starting",
		},
		{
			name: "spot-concentration", subject: "deployment/shop",
			reason: v1alpha1.ReasonSpotConcentration, says: "both replicas run on spot c5.large in zone-a", patch: `"elbowroom.dev/spread":"spot-pool"`,
		},
		{
			name: "one-instance-type", then: "scale deployment/cart --replicas=2", subject: "deployment/cart",
			reason: v1alpha1.ReasonReplicasClumped, says: "both replicas run on c5.large nodes", patch: `"elbowroom.dev/spread":"instance-type, spot-pool"`,
		},
		{
			name: "nodepool-too-narrow", subject: "deployment/web",
			reason: v1alpha1.ReasonNotEnoughDomains, says: "2 replicas need 2 instance types", patch: `"values":["m5.large","`,
		},
		{
			name: "nodepool-too-small", subject: "deployment/worker",
			reason: v1alpha1.ReasonPodTooLarge, says: "too large for every node", patch: `"values":["m5.large","m5.xlarge"]`,
		},
		{
			name: "foreign-zone", subject: "deployment/web",
			reason: v1alpha1.ReasonUnreachableDomain, says: "over zones counts zone-c", patch: `"operator":"NotIn","values":["zone-c"]`,
		},
		{
			name: "volume-zone-conflict", subject: "statefulset/db",
			reason: v1alpha1.ReasonVolumeZoneConflict, says: "the volume of claim data is in zone-b", patch: `"values":["zone-a","zone-b"]`,
		},
		{
			name: "nodepool-limit", subject: "deployment/web",
			reason: v1alpha1.ReasonCapacityLimitReached, says: "the pool's limit is 2000m cpu", patch: `"limits"`,
		},
		{name: "nodepool-not-ready", subject: "deployment/web", reason: v1alpha1.ReasonCapacityUnavailable, says: "the pool is not Ready"},
	}
}

func (e example) path() string { return filepath.Join(examplesFolder, e.name+".yaml") }

func (e example) isAbout(f finding.Finding) bool {
	return f.Subject.Namespace == e.name && strings.EqualFold(f.Subject.Kind+"/"+f.Subject.Name, e.subject)
}

func TestExamplesAndTheirTableAreInStep(t *testing.T) {
	unlisted, _ := filepath.Glob(filepath.Join(examplesFolder, "*.yaml"))
	// The lab has no cluster-autoscaler.
	unshown := slices.DeleteFunc(v1alpha1.Reasons(), func(r v1alpha1.Reason) bool { return r == v1alpha1.ReasonNodeGroupMismatch })
	for _, e := range examples() {
		unlisted = slices.DeleteFunc(unlisted, func(path string) bool { return path == e.path() })
		unshown = slices.DeleteFunc(unshown, func(r v1alpha1.Reason) bool { return r == e.reason })
		content, err := os.ReadFile(e.path())
		if err != nil {
			t.Fatal(err)
		}
		header, _, _ := strings.Cut(string(content), "\napiVersion:")
		header = strings.Join(strings.Fields(strings.ReplaceAll(header, "#", "")), " ")
		for _, want := range []string{"Cluster:", "Problem:", "diagnose: " + string(e.reason), e.says, e.then} {
			if !strings.Contains(header, want) {
				t.Errorf("the header of %s lacks %q", e.name, want)
			}
		}
	}
	if len(unlisted)+len(unshown) > 0 {
		t.Errorf("files that no test runs: %v; reasons without an example: %v", unlisted, unshown)
	}
}

func TestExamplesAreDiagnosedAndTheirPatchesWork(t *testing.T) {
	t.Parallel()
	for name, karpenter := range map[string]bool{"fixed nodes": false, "Karpenter": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, lab.Options{Karpenter: karpenter, PodStartDelay: 300 * time.Millisecond, PodStopDelay: 300 * time.Millisecond})
			if karpenter {
				w.startController(modeAnnotated)
			}
			// They mostly wait, so they run together whatever -parallel allows.
			var group sync.WaitGroup
			for _, e := range examples() {
				if karpenter == (len(e.nodes) == 0) {
					group.Go(func() {
						t.Run(e.name, func(t *testing.T) {
							own := *w
							own.T = t
							own.runExample(e)
						})
					})
				}
			}
			group.Wait()
		})
	}
}

func (w *world) runExample(e example) {
	w.buildExample(e)
	w.addExampleNodes(e, len(e.nodes)+len(e.later), e.spare)
	found := w.awaitExample(e)
	if e.patch == "" {
		w.expect("patches", len(found.Patches), 0)
		return
	}
	if len(found.Patches) == 0 || !strings.Contains(compactPatch(found.Patches[0]), e.patch) {
		w.Fatalf("the first patch lacks %s: %+v", e.patch, found)
	}
	ready := w.pods.Track(e.name, found.Subject.Name)
	before := ready.Ready()
	w.applyPrinted(found.Patches[0])

	// Placement is not judged in mid-change, so the finding's absence proves nothing until the workload has settled.
	if strings.Contains(e.patch, v1alpha1.AnnotationSpread) {
		w.ends(found.Subject.Name, v1alpha1.PhaseSucceeded)
	}
	w.kubectl("-n", e.name, "rollout", "status", e.subject, "--timeout", patience.String())
	if lost := before - ready.FewestReady(); lost > found.Patches[0].ReadyLost {
		w.Errorf("the patch took %d Ready pods down, and said %d", lost, found.Patches[0].ReadyLost)
	}
	for _, f := range w.findings("-n", e.name) {
		if e.isAbout(f) && (f.Reason == e.reason || f.Severity != finding.Info) {
			w.Errorf("after the patch: %s: %s", f.Reason, f.Message)
		}
	}
}

func (w *world) addExampleNodes(e example, had int, nodes []lab.Node) {
	for i, node := range nodes {
		node.Name, node.Labels = fmt.Sprintf("%s-%d", e.name, had+i+1), map[string]string{"example": e.name}
		w.addNode(node)
	}
}

func (w *world) buildExample(e example) {
	w.addExampleNodes(e, 0, e.nodes)
	w.kubectl("apply", "-f", e.path())
	if len(e.later) > 0 || e.then != "" {
		w.kubectl("-n", e.name, "rollout", "status", "deployment,daemonset", "--timeout", patience.String())
	}
	w.addExampleNodes(e, len(e.nodes), e.later)
	if e.then != "" {
		w.kubectl(append([]string{"-n", e.name}, strings.Fields(e.then)...)...)
	}
}

// awaitExample waits for the example's finding to stand, alike from the cluster and from its snapshot.
func (w *world) awaitExample(e example) finding.Finding {
	var live, saved []finding.Finding
	at := -1
	defer func() {
		if w.Failed() {
			w.Logf("live: %+v\nfrom the snapshot: %+v", live, saved)
		}
	}()
	w.until("diagnose and the snapshot to say "+e.says, func() bool {
		// Many examples ask at once, and each question starts a program.
		time.Sleep(time.Second)
		live = w.findings("-n", e.name)
		at = slices.IndexFunc(live, func(f finding.Finding) bool {
			return e.isAbout(f) && f.Reason == e.reason && strings.Contains(f.Message, e.says)
		})
		stillPlacing := slices.ContainsFunc(live, func(f finding.Finding) bool { return f.Reason == v1alpha1.ReasonWaitingForCapacity })
		if at < 0 || stillPlacing && e.reason != v1alpha1.ReasonWaitingForCapacity {
			return false
		}
		objects, stderr, exit := w.elbowroom("snapshot")
		if exit != 0 {
			w.Fatalf("snapshot exited %d: %s", exit, stderr)
		}
		saved = w.findings("-f", w.file("snapshot.yaml", objects), "-n", e.name)
		return reflect.DeepEqual(live, saved)
	})
	return live[at]
}

func (w *world) applyPrinted(patch finding.Patch) {
	w.Helper()
	w.kubectl("patch", patch.Target.Kind, patch.Target.Name, "--namespace="+patch.Target.Namespace, "--type", string(patch.Type), "-p", compactPatch(patch))
}

func compactPatch(patch finding.Patch) string {
	encoded, _ := json.Marshal(patch.Patch) // it was decoded from JSON
	return string(encoded)
}
