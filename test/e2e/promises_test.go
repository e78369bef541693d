package e2e_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/lab"
)

// raceTime is how long before an eviction another pod may have failed and the controller not know: no API makes the two one step.
const raceTime = time.Second

// monitor holds the controller to the promises of docs/repairs.md. It sees each of its writes, and each pod event.
type monitor struct {
	mu sync.Mutex
	// evicted and deleted are the pods that the API server has removed at the controller's request.
	evicted, deleted map[types.UID]bool
	writes           int
	broken           []string
}

func newMonitor() *monitor {
	return &monitor{evicted: map[types.UID]bool{}, deleted: map[types.UID]bool{}}
}

// changesTheCluster leaves out what a controller writes about itself or for people.
func changesTheCluster(write lab.Write, body []byte) bool {
	eviction, _ := decoded[*policyv1.Eviction](body)
	return !slices.Contains([]string{"events", "leases", "secrets", "mutatingwebhookconfigurations", "selfsubjectaccessreviews"}, write.Resource) && !write.DryRun &&
		write.Name != chart.Release+"-groups" && (eviction == nil || eviction.DeleteOptions == nil || eviction.DeleteOptions.DryRun == nil)
}

func decoded[T any](body []byte) (T, bool) {
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	typed, ok := object.(T)
	return typed, ok
}

// around gives an interceptor that watches the writes which a fault lets through.
func (m *monitor) around(fault lab.Interceptor) lab.Interceptor {
	return func(write lab.Write, body []byte, send func() int) int {
		if !changesTheCluster(write, body) {
			send()
			return 0
		}
		return fault(write, body, func() int {
			status := send()
			m.note(write, body, status < http.StatusMultipleChoices)
			return status
		})
	}
}

func (m *monitor) note(write lab.Write, body []byte, accepted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.writes++
	if !slices.Contains([]string{"pods", "nodes", "nodepools", "remediations"}, write.Resource) {
		m.broken = append(m.broken, "Git stays the owner: "+write.String())
	}
	options, removes := decoded[*metav1.DeleteOptions](body)
	removed := m.deleted
	if eviction, ok := decoded[*policyv1.Eviction](body); ok {
		options, removes, removed = eviction.DeleteOptions, true, m.evicted
	}
	switch {
	case write.Resource != "pods" || !removes && write.Verb != "delete":
	case options == nil || options.Preconditions == nil || options.Preconditions.UID == nil:
		m.broken = append(m.broken, "pods leave only by UID: "+write.String())
	case accepted:
		removed[*options.Preconditions.UID] = true
	}
}

func (m *monitor) written() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.writes
}

// keptItsPromises goes through every pod event since the world began. It gives the number of the controller's evictions.
func (w *world) keptItsPromises(m *monitor) (evictions int) {
	w.Helper()
	events, err := w.pods.Events()
	w.must(err)
	for _, breach := range m.breaches(events) {
		w.Error("a promise is broken:", breach)
	}
	w.leftNothing()
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.evicted)
}

// seenPod is a pod as of its last event, with when it last served.
type seenPod struct {
	*corev1.Pod
	appeared, served time.Time
	gone             bool
}

func (p seenPod) serves(now time.Time) bool {
	return !p.gone && lab.PodReady(p.Pod) || now.Sub(p.served) < raceTime
}

func (m *monitor) breaches(events []lab.PodEvent) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	broken, apps := slices.Clone(m.broken), map[string]map[types.UID]seenPod{}
	for _, event := range events {
		pod, app := event.Pod, event.Pod.Namespace+"/"+event.Pod.Labels["app"]
		if apps[app] == nil {
			apps[app] = map[types.UID]seenPod{}
		}
		seen := apps[app][pod.UID]
		delete(apps[app], pod.UID)
		why := badlyTreated(pod)
		if leaves := event.Previous != nil && event.Previous.DeletionTimestamp == nil && (pod.DeletionTimestamp != nil || event.Type == watch.Deleted); leaves && why == "" {
			why = m.badlyRemoved(event.Previous, slices.Collect(maps.Values(apps[app])), event.Time)
		}
		if line := fmt.Sprintf("%s: %s", pod.Name, why); why != "" && !slices.Contains(broken, line) {
			broken = append(broken, line)
		}
		if event.Type == watch.Added {
			seen.appeared = event.Time
		} else if lab.PodReady(event.Previous) {
			seen.served = event.Time
		}
		seen.Pod, seen.gone = pod, event.Type == watch.Deleted
		apps[app][pod.UID] = seen
	}
	return broken
}

// badlyTreated takes for granted that the tests' own pods all have one priority, and no gate or required node affinity.
func badlyTreated(pod *corev1.Pod) string {
	touched := slices.ContainsFunc(slices.Collect(maps.Keys(pod.Annotations)), func(key string) bool {
		return strings.HasPrefix(key, "elbowroom.dev/") && key != v1alpha1.AnnotationRepair
	})
	owner := metav1.GetControllerOf(pod)
	switch {
	case pod.Labels[marks.PlaceholderFor] != "":
		return ""
	case pod.Annotations[v1alpha1.AnnotationRepair] == "false" && (touched || len(marks.On(pod)) > 0):
		return "it has opted out, and was changed"
	case snapshot.PodCondition(pod, corev1.DisruptionTarget).Reason == corev1.PodReasonPreemptionByScheduler:
		return "it was preempted"
	case len(pod.Spec.SchedulingGates) > 0:
		return "it has a scheduling gate"
	case len(snapshot.RequiredNodeTerms(&pod.Spec)) > 0 && pod.Annotations[marks.Replaces] == "" && owner != nil && owner.Kind != snapshot.KindDaemonSet:
		return "it is no surplus pod, and has a required term"
	default:
		return ""
	}
}

func (m *monitor) badlyRemoved(pod *corev1.Pod, siblings []seenPod, now time.Time) string {
	has := func(is func(seenPod) bool) bool { return slices.ContainsFunc(siblings, is) }
	switch {
	case m.deleted[pod.UID] && pod.Spec.NodeName != "" && pod.Labels[marks.PlaceholderFor] == "":
		return "it ran, and was deleted without the Eviction API"
	case !m.evicted[pod.UID]:
		return ""
	case marks.OwnersAnnotation(pod, marks.SafeToEvict) == "false" || marks.OwnersAnnotation(pod, marks.DoNotDisrupt) == "true":
		return "its owner has marked it, and it was evicted"
	case !lab.PodReady(pod):
		return ""
	case marks.IsDetached(pod):
		if !has(func(p seenPod) bool { return p.Annotations[marks.Replaces] == string(pod.UID) && p.serves(now) }) {
			return "it was moved, and evicted with no replacement Ready"
		}
		return ""
	case !has(func(p seenPod) bool { return p.serves(now) }):
		return "it was the last Ready replica, and was evicted"
	case has(func(p seenPod) bool {
		// A deadlocked rollout's Pending pods are what the eviction is for, and a rollout stops old pods itself.
		counts := metav1.GetControllerOf(pod).Kind == snapshot.KindStatefulSet || p.Spec.NodeName != "" && p.DeletionTimestamp == nil
		return counts && !p.gone && !p.serves(now) && now.Sub(p.appeared) > raceTime
	}):
		return "it was evicted while another replica was down"
	default:
		return ""
	}
}

func TestTheMonitorNoticesBrokenPromises(t *testing.T) {
	pod := func(uid types.UID, ready corev1.ConditionStatus, annotations ...string) *corev1.Pod {
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: string(uid), UID: uid, OwnerReferences: []metav1.OwnerReference{{Kind: snapshot.KindStatefulSet, Controller: new(true)}}},
			Spec:       corev1.PodSpec{NodeName: "node"},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
		for pair := range slices.Chunk(annotations, 2) {
			marks.Annotate(p, pair[0], pair[1])
		}
		return p
	}
	const up, down = corev1.ConditionTrue, corev1.ConditionFalse
	moved := pod("old", up)
	marks.Label(moved, marks.Detached, "old")
	for _, test := range []struct {
		// The first is evicted, or deleted.
		pods    []*corev1.Pod
		deleted bool
		want    string
	}{
		{pods: []*corev1.Pod{moved, pod("new", up, marks.Replaces, "old")}},
		{pods: []*corev1.Pod{pod("old", up), pod("other", up)}},
		{pods: []*corev1.Pod{moved, pod("other", up), pod("new", down, marks.Replaces, "old")}, want: "no replacement Ready"},
		{pods: []*corev1.Pod{pod("old", up)}, want: "the last Ready replica"},
		{pods: []*corev1.Pod{pod("old", up), pod("other", up), pod("third", down)}, want: "another replica was down"},
		{pods: []*corev1.Pod{pod("old", up, marks.SafeToEvict, "false"), pod("other", up)}, want: "its owner has marked it"},
		{pods: []*corev1.Pod{pod("old", up), pod("other", up, v1alpha1.AnnotationRepair, "false", marks.CostSet, "-1")}, want: "has opted out"},
		{pods: []*corev1.Pod{pod("old", up), pod("other", up)}, deleted: true, want: "without the Eviction API"},
	} {
		m, began := newMonitor(), time.Now()
		m.evicted["old"], m.deleted["old"] = !test.deleted, test.deleted
		var events []lab.PodEvent
		for _, p := range test.pods {
			events = append(events, lab.PodEvent{Type: watch.Added, Time: began, Pod: p})
		}
		events = append(events, lab.PodEvent{Type: watch.Deleted, Time: began.Add(time.Minute), Pod: test.pods[0], Previous: test.pods[0]})
		if got := strings.Join(m.breaches(events), "; "); !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("got the breaches %q, want %q", got, test.want)
		}
	}
}
