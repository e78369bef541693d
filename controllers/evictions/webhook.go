// Package evictions has the pods that others want off their nodes replaced first. Its webhook stamps such a pod and answers
// 429, which every drainer retries. The leader opens a Remediation for each stamp, and ends the waits that lead nowhere.
package evictions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/internal/surge"
)

// snapshotAge lets the evictions of one drain share a snapshot. What changes faster than that is read from the API server.
const snapshotAge = 250 * time.Millisecond

// Handle implements admission.Handler. It only ever delays an eviction: whatever goes wrong, one passes on to the disruption budget.
func (c *Controller) Handle(ctx context.Context, request admission.Request) admission.Response {
	var text string
	if err := state.Guard(func() (err error) {
		text, err = c.hold(ctx, request)
		return err
	}); err != nil {
		log.FromContext(ctx).Error(err, "judging an eviction")
	}
	if text == "" {
		return admission.Allowed("")
	}
	metrics.ObserveWait(metrics.WaitHeld)
	// With a time to retry after, client-go would try ten times within the one call.
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{
		Result: &metav1.Status{Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Message: text},
	}}
}

// hold gives what the drainer is told, or nothing if the eviction may go on.
func (c *Controller) hold(ctx context.Context, request admission.Request) (string, error) {
	var eviction policyv1.Eviction
	if err := json.Unmarshal(request.Object.Raw, &eviction); err != nil || !c.Ready() || c.Secret() == "" {
		return "", err
	}
	// kubectl names a dry run in the body.
	options := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	if ptr.Deref(request.DryRun, false) || len(options.DryRun) > 0 || eviction.Annotations[marks.OwnEviction] != "" {
		return "", nil
	}
	var cached corev1.Pod
	if err := c.View.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: request.Name}, &cached, client.UnsafeDisableDeepCopy); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	if uid := ptr.Deref(options.Preconditions, metav1.Preconditions{}).UID; uid != nil && *uid != cached.UID {
		return "", nil
	}
	cluster := c.Recent(snapshotAge)
	pod := cluster.Pod(snapshot.PodRef(&cached))
	if pod == nil || snapshot.IsReady(pod.Pod) != snapshot.IsReady(&cached) {
		cluster = c.Snapshot()
		pod = cluster.Pod(snapshot.PodRef(&cached))
	}
	if pod == nil {
		return "", nil
	}
	if waits, err := c.waits(ctx, cluster.State(), pod); !waits {
		return "", err
	}
	want, exists, err := c.stamp(ctx, cluster.Snapshot, pod)
	if err != nil {
		// A wait that has begun outlasts a request that fails.
		want, exists = marks.SignedWantOf(&cached, c.Secret())
	}
	if !exists || want.Over {
		return "", err
	}
	if !surge.Lasts(cluster.Snapshot, c.Policy, pod, want) {
		// The pod may be gone before the leader's next pass could say why.
		past, err := state.ReadHistory(ctx, c.View, client.InNamespace(pod.Namespace))
		return "", errors.Join(err, c.giveUp(ctx, pod, c.timeIsUp(cluster.Snapshot, surgesOf(past, pod.Workload), pod, want)))
	}
	return fmt.Sprintf("Elbowroom is starting a replacement for this pod, and evicts it once that is available; it stops waiting at %s. To follow it: kubectl get remediations -n %s",
		surge.Until(cluster.Snapshot, c.Policy, pod, want).UTC().Format(time.RFC3339), pod.Namespace), err
}

// waits asks the API server about the replicas that are to go on serving, since their own evictions may have passed a moment ago.
func (c *Controller) waits(ctx context.Context, cluster *fit.State, pod *snapshot.Pod) (bool, error) {
	if surge.Scope(cluster.Snapshot, c.Policy, pod.Workload) == "" || surge.Obstacle(cluster, pod) != "" {
		return false, nil
	}
	if _, signed := marks.SignedWantOf(pod, c.Secret()); signed || surge.Applies(cluster, c.Policy, pod) {
		return true, nil
	}
	for _, other := range surge.Staying(pod) {
		var live corev1.Pod
		if err := c.Live.Get(ctx, client.ObjectKeyFromObject(other), &live); client.IgnoreNotFound(err) != nil {
			return false, err
		}
		if draining, err := c.isDraining(ctx, other.Node); err != nil || !draining && snapshot.IsReady(&live) {
			return false, err
		}
	}
	return true, nil
}

func (c *Controller) isDraining(ctx context.Context, node *snapshot.Node) (bool, error) {
	live := &snapshot.Node{Node: &corev1.Node{}}
	err := c.Live.Get(ctx, client.ObjectKey{Name: node.Name}, live.Node)
	return live.Draining(), client.IgnoreNotFound(err)
}

func (c *Controller) stamp(ctx context.Context, s *snapshot.Snapshot, pod *snapshot.Pod) (marks.Want, bool, error) {
	draining, err := c.isDraining(ctx, pod.Node)
	if err != nil {
		return marks.Want{}, false, err
	}
	want := marks.Want{At: s.Now.UTC().Truncate(time.Second), Cause: marks.Eviction}
	if draining {
		want.Cause = marks.Drain
	}
	// A drain gets its own wait, whatever became of an earlier one for another cause.
	stamped, exists, err := c.Pods().Want(ctx, pod.Ref(), want, c.Secret(), func(earlier marks.Want) bool {
		return !surge.Forgotten(c.Policy, earlier, s.Now) && (earlier.Cause == marks.Drain || !draining)
	})
	if err == nil && exists && stamped == want {
		metrics.ObserveWait(metrics.WaitBegan)
	}
	return stamped, exists, err
}
