package cli

import (
	"context"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/elbowroom/elbowroom/internal/marks"
)

func TestCleanup(t *testing.T) {
	newHarness(t).run("cleanup", "--yes").want(0, "when the controller is gone", "Nothing is left to undo")
	newHarness(t).run("cleanup", "--yes", "-n", "shop").want(2, "whole cluster")
	newHarness(t).run("cleanup", "--timeout", "1m").want(2, "is for --hand-back")
	newHarness(t).run("cleanup", "--hand-back", "--timeout", "0").want(2, "more than zero")
	newHarness(t).run("cleanup", "--hand-back").want(1, "NodePools drained", "Nothing was changed")

	for answer, code := range map[string]int{"": 1, "y\n": 2} {
		h := newHarness(t)
		h.stdin = answer
		h.api.WithInterceptorFuncs(interceptor.Funcs{
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
				return errors.New("denied")
			},
		})
		h.run("cleanup").want(code, "never-dialled.invalid? [y/N]", "!Nothing is left")
	}
}

func TestADryRunOfCleanupWordsEachMarkAndAsksNothing(t *testing.T) {
	const id = "0123456789abcdef"
	held := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{marks.HeldBy: id}, Annotations: map[string]string{}}
	}
	pod := func(name, replicaSet string) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: held(name)}
		pod.Namespace, pod.OwnerReferences = "shop", []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: replicaSet}}
		return pod
	}
	moved, older, orphan := pod("moved", "web"), pod("older", "web"), pod("orphan", "gone")
	moved.Labels[marks.Detached], older.Annotations[marks.DetachedHash], orphan.Labels[marks.Detached] = "moved", "abc", "orphan"
	tainted := &corev1.Node{ObjectMeta: held("tainted"), Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: marks.Reserved, Value: id}}}}
	cordoned := &corev1.Node{ObjectMeta: held("cordoned")}
	cordoned.Annotations[marks.Cordoned] = "true"

	h := newHarness(t)
	h.api.WithObjects(moved, older, orphan, pod("sibling", "web"), tainted, cordoned, &corev1.Node{ObjectMeta: held("kept")},
		&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}})
	h.run("cleanup", "--dry-run").want(0,
		"would give pod shop/moved back to its ReplicaSet", "would give pod shop/older back to its ReplicaSet",
		"would evict pod shop/orphan, whose ReplicaSet is gone", "would lift the hold on pod shop/sibling",
		"would remove the taint that reserves node tainted", "would uncordon node cordoned", "would lift the hold on node kept",
		"Nothing was changed", "![y/N]")
}
