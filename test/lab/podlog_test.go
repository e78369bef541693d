package lab

import (
	"context"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// laggingServer answers lists at once, and sends events only when the test does.
type laggingServer struct {
	corev1client.PodInterface
	list    corev1.PodList
	watches chan openWatch
}

type openWatch struct {
	*watch.RaceFreeFakeWatcher
	from string
}

func (s *laggingServer) List(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
	return s.list.DeepCopy(), nil
}

func (s *laggingServer) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	w := openWatch{watch.NewRaceFreeFake(), opts.ResourceVersion}
	context.AfterFunc(ctx, w.Stop)
	s.watches <- w
	return w, nil
}

func (s *laggingServer) set(version int, pods ...corev1.Pod) {
	s.list = corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}, Items: pods}
}

func webPod(uid types.UID, version int, ready corev1.ConditionStatus) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", UID: uid, ResourceVersion: strconv.Itoa(version), Labels: map[string]string{"app": "web"},
		},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
}

// trackOnePod starts at version 1, with a Ready pod "a".
func trackOnePod(t *testing.T) (*laggingServer, openWatch, *Tracker) {
	t.Helper()
	server := &laggingServer{watches: make(chan openWatch, 10)}
	server.set(1, *webPod("a", 1, corev1.ConditionTrue))
	log, err := watchPods(t.Context(), server)
	must(t, err)
	return server, <-server.watches, log.Track("default", "web")
}

const lag = 50 * time.Millisecond

func TestReadWaitsForALateDip(t *testing.T) {
	server, w, pods := trackOnePod(t)
	server.set(9, *webPod("a", 3, corev1.ConditionTrue))
	time.AfterFunc(lag, func() {
		w.Modify(webPod("a", 2, corev1.ConditionFalse))
		w.Modify(webPod("a", 3, corev1.ConditionTrue))
	})
	equal(t, "fewest Ready", pods.FewestReady(), 0)
	equal(t, "Ready", pods.Ready(), 1)
}

func TestReadWaitsForALateDeletion(t *testing.T) {
	server, w, pods := trackOnePod(t)
	server.set(9)
	time.AfterFunc(lag, func() { w.Delete(webPod("a", 2, corev1.ConditionTrue)) })
	equal(t, "Ready", pods.Ready(), 0)
}

func TestReadWaitsForAPodThatCameAndWent(t *testing.T) {
	server, _, pods := trackOnePod(t)
	server.set(9, *webPod("a", 1, corev1.ConditionTrue))
	go func() {
		replay := <-server.watches
		replay.Add(webPod("b", 2, corev1.ConditionFalse))
		replay.Delete(webPod("b", 3, corev1.ConditionFalse))
		replay.Stop()
	}()
	equal(t, "created", pods.Created(), 1)
}

func TestLogResumesAndThenReportsAGap(t *testing.T) {
	server, w, pods := trackOnePod(t)
	w.Modify(webPod("a", 2, corev1.ConditionTrue))
	w.Stop()
	w = <-server.watches
	equal(t, "version resumed from", w.from, "2")
	must(t, pods.Err())

	w.Error(&apierrors.NewResourceExpired("too old resource version").ErrStatus)
	eventually(t, "the log to stop", func() bool { return pods.Err() != nil })
	wantError(t, pods.Err(), "too old")
	equal(t, "fewest Ready", pods.FewestReady(), Lost)
}
