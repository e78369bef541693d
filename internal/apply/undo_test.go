package apply_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// move is half done: of two replicas one is detached, and its replacement runs. The other's owner gave it a cost of -5.
type move struct {
	api              client.Client
	writer           *apply.Writer
	web              *fixture.Deployment
	old, replacement *corev1.Pod
}

func startMove(t *testing.T, oldNode fixture.Node) move {
	t.Helper()
	c := fixture.New()
	web := c.Deployment("web").On("a", "a", "b").Replicas(2)
	web.ReplicaSets[0].Spec.Replicas = new(int32(2))
	old, sibling, replacement := web.Pods[0], web.Pods[1], web.Pods[2]
	marks.Annotate(sibling, corev1.PodDeletionCost, "-5")
	api, w := serve(interceptor.Funcs{}, c.Node(oldNode), web.Deployment, web.ReplicaSets[0], old, sibling, replacement)
	ctx, owner := t.Context(), v1alpha1.Reference{Kind: snapshot.KindDeployment, Name: web.Name, UID: web.UID}
	if err := w.Detach(ctx, snapshot.PodRef(old), owner, repair); !errors.Is(err, apply.ErrChanged) {
		t.Fatalf("detaching a pod that is not held, and that no undo would find, gave %v", err)
	}
	must(t, errors.Join(
		w.Hold(ctx, snapshot.PodRef(old), repair, marks.Lease{}), w.Hold(ctx, snapshot.PodRef(sibling), repair, marks.Lease{}),
		w.Detach(ctx, snapshot.PodRef(old), owner, repair), w.Claim(ctx, snapshot.PodRef(replacement), old.UID, repair, marks.Lease{}),
	))
	if pod := stored(t, api, old); !marks.IsDetached(pod) || !metav1.IsControlledBy(pod, web.Deployment) {
		t.Fatalf("a detached pod has %v and %v", pod.Labels, pod.OwnerReferences)
	}
	return move{api, w, web, old, replacement}
}

func (m move) release(t *testing.T, want bool) {
	t.Helper()
	if done, err := m.writer.Release(t.Context(), repair); err != nil || done != want {
		t.Fatalf("Release gave %t and %v, want %t", done, err, want)
	}
}

func TestUndoGivesThePodBackAndTheSurplusOneTheLowestCost(t *testing.T) {
	for name, test := range map[string]struct {
		node    fixture.Node
		oldGoes bool
	}{
		"the replacement goes":          {fixture.Node{Name: "a"}, false},
		"the old node is being removed": {fixture.Node{Name: "a", Taints: []corev1.Taint{fixture.Taint("ToBeDeletedByClusterAutoscaler")}}, true},
		"the old node is gone":          {fixture.Node{Name: "another"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			m := startMove(t, test.node)
			goes, stays := m.replacement, m.old
			if test.oldGoes {
				goes, stays = stays, goes
			}
			// The cost has to outlast any number of calls before the ReplicaSet chooses.
			m.release(t, false)
			m.release(t, false)
			if diff := cmp.Diff(m.old.OwnerReferences, stored(t, m.api, m.old).OwnerReferences); diff != "" {
				t.Error(diff)
			}
			if low, high := snapshot.DeletionCost(stored(t, m.api, goes)), snapshot.DeletionCost(stored(t, m.api, stays)); low != -6 || high != 0 {
				t.Errorf("the pod to go costs %d, and the one to stay %d", low, high)
			}
			must(t, m.api.Delete(t.Context(), goes))
			m.release(t, true)
			pod := stored(t, m.api, stays)
			if delete(pod.Annotations, marks.Replaces); len(pod.Annotations) > 0 || !cmp.Equal(pod.Labels, stays.Labels) {
				t.Errorf("marks are left: %v, %v", pod.Labels, pod.Annotations)
			}
		})
	}
}

func TestAPodWhoseReplicaSetIsGoneIsEvictedOnlyOnceTheDeploymentIsAvailable(t *testing.T) {
	m := startMove(t, fixture.Node{Name: "a"})
	must(t, m.api.Delete(t.Context(), m.web.ReplicaSets[0]))
	for _, step := range []struct {
		observed  int64
		available int32
		evicted   bool
	}{{1, 1, false}, {0, 2, false}, {1, 2, true}} {
		m.web.Status.ObservedGeneration, m.web.Status.AvailableReplicas = step.observed, step.available
		must(t, m.api.Status().Update(t.Context(), m.web.Deployment))
		m.release(t, false)
		if evicted := stored(t, m.api, m.old) == nil; evicted != step.evicted {
			t.Fatalf("%+v: evicted is %t", step, evicted)
		}
	}
	m.release(t, true)
}
