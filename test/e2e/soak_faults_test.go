package e2e_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/lab"
)

// inflict deals faults from a shuffled deck, so that a short run has every kind.
func (s *soak) inflict(span time.Duration) map[string]int {
	kinds := map[string]func(){
		"rollout": s.rollOutSome, "scaling": s.scaleSome, "deletion": s.deleteOne, "DaemonSet": s.growDaemon,
		"drain": s.drainOne, "reclaim": s.reclaimOne, "leader": s.changeLeader, "eviction": s.evictSome, "drift": s.drift,
		"admission rule": s.refuseSome, "node lost in mid-move": s.loseSourceNode, "late crash": s.crashNewPods,
		"API server": func() { s.must(s.RestartAPIServer(s.ctx)) },
	}
	dealt, deck := map[string]int{}, slices.Sorted(maps.Keys(kinds))
	for began := time.Now(); time.Since(began) < span; {
		s.dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for _, kind := range deck {
			next := time.Now().Add(faultInterval)
			s.until("the next fault", func() bool { return time.Now().After(next) })
			kinds[kind]()
			dealt[kind]++
		}
		s.mend()
	}
	return dealt
}

// pick prefers a workload that is under repair, where a fault is likeliest to do harm.
func (s *soak) pick() int {
	i, busy := s.dice.IntN(soakWorkloads), s.dice.IntN(2) == 0
	for _, r := range s.remediations() {
		if number, isApp := strings.CutPrefix(r.Spec.Subject.Name, "app-"); busy && isApp && !r.Status.Phase.Finished() {
			i, _ = strconv.Atoi(number)
		}
	}
	return i
}

func (s *soak) change(i int, edit func(replicas *int32, template *corev1.PodTemplateSpec)) {
	switch object := s.workload(i).(type) {
	case *appsv1.Deployment:
		s.update(object, func() { edit(object.Spec.Replicas, &object.Spec.Template) })
	case *appsv1.StatefulSet:
		s.update(object, func() { edit(object.Spec.Replicas, &object.Spec.Template) })
	}
}

func (s *soak) rollOutSome() {
	for _, i := range []int{s.pick(), s.dice.IntN(soakWorkloads), 6 + 10*s.dice.IntN(soakWorkloads/10)} {
		image := fmt.Sprint("app:", s.dice.Uint32())
		s.change(i, func(_ *int32, template *corev1.PodTemplateSpec) { template.Spec.Containers[0].Image = image })
	}
}

func (s *soak) scaleSome() {
	for range 3 {
		i := s.pick()
		s.resize(i)
		s.change(i, func(replicas *int32, _ *corev1.PodTemplateSpec) { *replicas = s.sizes[i] })
	}
}

// deleteOne creates the workload again under the same name, as a careless deploy script does.
func (s *soak) deleteOne() {
	i := s.pick()
	s.must(s.Client.Delete(s.ctx, s.workload(i)))
	s.create(s.workload(i))
}

func (s *soak) growDaemon() {
	s.kubectl("set", "resources", "daemonset/logs", fmt.Sprintf("--requests=cpu=%dm", 100+s.dice.IntN(700)))
}

func (s *soak) someNode() corev1.Node {
	var nodes []corev1.Node
	s.until("a node", func() bool { nodes = s.nodesLabelled(karpv1.NodePoolLabelKey, "default"); return len(nodes) > 0 })
	return nodes[s.dice.IntN(len(nodes))]
}

func (s *soak) drainOne() {
	node := s.someNode()
	// Budgets hold it up, and Karpenter, which finishes the drain, may remove the node first.
	_, _ = s.Kubectl(s.ctx, "", "drain", node.Name, "--ignore-daemonsets", "--force", "--timeout=3s")
	s.must(client.IgnoreNotFound(s.Client.Delete(s.ctx, &node)))
}

// evictSome asks once for every pod of a workload, the last of which is at risk.
func (s *soak) evictSome() {
	for _, pod := range s.podsOf(appName(s.pick())) {
		// A budget or the webhook may refuse, and the pod may have gone.
		_ = s.evict(&pod)
	}
}

// drift has Karpenter want to replace one node, by the hash that it compares.
func (s *soak) drift() {
	if claims := s.nodeClaims(); len(claims) > 0 {
		stale := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "stale"}}}`, karpv1.NodePoolHashAnnotationKey)
		s.must(client.IgnoreNotFound(s.Client.Patch(s.ctx, &claims[s.dice.IntN(len(claims))], client.RawPatch(types.MergePatchType, stale))))
	}
}

func (s *soak) reclaimOne() { s.reclaim(s.someNode().Labels[instanceType]) }

func (s *soak) changeLeader() {
	kill := s.dice.IntN(2) == 0
	for _, replica := range s.replicas {
		switch leads := strings.Contains(strings.ToLower(replica.Log()), "successfully acquired lease"); {
		case leads && kill:
			replica.Kill()
		case leads && !replica.Exited():
			if err := replica.Stop(); err != nil {
				s.Log("the leader had just lost its lease:", err)
			}
		}
	}
}

// refusal is an admission rule that takes the running pods of some apps, and no new one.
const refusal = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}
  validations: [{expression: "!(object.metadata.?labels.app.orValue('') in ['%s'])", message: this app is frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
`

// refuseSome always takes in a StatefulSet, whose member would not come back.
func (s *soak) refuseSome() {
	apps := []string{appName(s.pick()), appName(s.dice.IntN(soakWorkloads)), appName(3 + 10*s.dice.IntN(soakWorkloads/10))}
	s.kubectl("apply", "-f", s.file("frozen.yaml", fmt.Sprintf(refusal, strings.Join(apps, "', '"))))
	s.frozen = append(s.frozen, freeze{apps: apps, from: time.Now()})
}

// awaitPod gives a pod that passes a test, if one turns up before the next fault is due.
func (s *soak) awaitPod(is func(corev1.Pod) bool) (found *corev1.Pod) {
	deadline := time.Now().Add(2 * faultInterval)
	s.until("a pod under repair", func() bool {
		var pods corev1.PodList
		s.must(s.Client.List(s.ctx, &pods, client.HasLabels{marks.HeldBy}))
		if i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil && is(pod) }); i >= 0 {
			found = &pods.Items[i]
		}
		return found != nil || time.Now().After(deadline)
	})
	return found
}

// provoke changes what a workload asks for, which often gives the controller something to move.
func (s *soak) provoke() {
	i := 10 * s.dice.IntN(soakWorkloads/10)
	keys := []string{"instance-type", "zone=2", "node"}
	s.kubectl("annotate", "--overwrite", "deployment/"+appName(i), v1alpha1.AnnotationSpread+"="+keys[s.dice.IntN(len(keys))])
}

func (s *soak) loseSourceNode() {
	s.provoke()
	if old := s.awaitPod(func(pod corev1.Pod) bool {
		return marks.IsDetached(&pod) && !strings.HasPrefix(pod.Spec.NodeName, edge)
	}); old != nil {
		s.must(client.IgnoreNotFound(s.Client.Delete(s.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: old.Spec.NodeName}})))
		s.hits["node lost in mid-move"]++
	}
}

// crashNewPods has a successor fail after it has been Ready.
func (s *soak) crashNewPods() {
	s.provoke()
	pod := s.awaitPod(func(pod corev1.Pod) bool { return pod.Annotations[marks.Replaces] != "" && lab.PodReady(&pod) })
	// It may have been deleted since.
	if pod != nil && s.CrashPod(s.ctx, pod.Namespace, pod.Name) == nil {
		s.crashed = append(s.crashed, pod)
		s.hits["late crash"]++
	}
}

// mend ends the faults that would last.
func (s *soak) mend() {
	s.frozen[len(s.frozen)-1].until = time.Now()
	s.kubectl("delete", "validatingadmissionpolicybinding/frozen")
	for _, pod := range s.crashed {
		if err := s.Client.Delete(s.ctx, pod, client.Preconditions{UID: &pod.UID}); !apierrors.IsConflict(err) {
			s.must(client.IgnoreNotFound(err))
		}
	}
	s.crashed = nil
}

// freeze is a time in which admission refused the new pods of some apps.
type freeze struct {
	apps        []string
	from, until time.Time
}

// evictedNoneThatWasRefused demands that no member of a StatefulSet was stopped that could not have come back.
func (s *soak) evictedNoneThatWasRefused(m *monitor, events []lab.PodEvent) {
	// The API server takes a moment to enforce a new rule, and no API makes a rehearsal and an eviction one step.
	const enforcedAfter = 3 * time.Second
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, event := range events {
		pod := event.Pod
		if !m.evicted[pod.UID] || pod.Labels[appsv1.StatefulSetPodNameLabel] == "" || pod.DeletionTimestamp == nil || event.Previous.DeletionTimestamp != nil {
			continue
		}
		for _, f := range s.frozen {
			if slices.Contains(f.apps, pod.Labels["app"]) && event.Time.After(f.from.Add(enforcedAfter)) && event.Time.Before(f.until) {
				s.Errorf("a promise is broken: %s was evicted while its successor would be refused", pod.Name)
			}
		}
	}
}
