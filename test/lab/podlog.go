package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// PodEvent is one change to a pod. The pods are shared: do not modify them.
type PodEvent struct {
	Type watch.EventType // Added, Modified or Deleted.
	Time time.Time
	Pod  *corev1.Pod
	// Previous is the pod before the change, and nil if it was Added.
	Previous *corev1.Pod
}

// PodLog records every change to every pod, in order. It never lists again to
// get over a gap, as an informer would: it stops, and Err says why.
type PodLog struct {
	ctx    context.Context
	cancel context.CancelFunc
	client corev1client.PodInterface

	mu      sync.Mutex
	changed sync.Cond // Signals a new event or err.
	events  []PodEvent
	pods    map[types.UID]*corev1.Pod
	version int64 // Nothing up to this resource version is missing.
	err     error
}

// WatchPods starts a log of all namespaces, which runs until ctx ends, Close or Stop.
func (c *Cluster) WatchPods(ctx context.Context) (*PodLog, error) {
	log, err := watchPods(ctx, c.Clientset.CoreV1().Pods(metav1.NamespaceAll))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(c.running, log.Close)
	return log, nil
}

func watchPods(ctx context.Context, client corev1client.PodInterface) (*PodLog, error) {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	l := &PodLog{client: client, pods: map[types.UID]*corev1.Pod{}, version: versionOf(list)}
	l.changed.L = &l.mu
	l.ctx, l.cancel = context.WithCancel(ctx)
	for i := range list.Items {
		l.pods[list.Items[i].UID] = &list.Items[i]
	}
	go func() {
		// The server ends a watch now and then. Resuming loses nothing, or fails.
		for l.ctx.Err() == nil {
			if err := l.follow(nil); utilnet.IsConnectionRefused(err) {
				time.Sleep(pollInterval)
			} else if err != nil {
				l.fail(err)
			}
		}
		l.fail(l.ctx.Err())
	}()
	return l, nil
}

// follow records events until the server ends the watch. Several calls may run
// at once: each starts where the log ends, so none can skip an event.
func (l *PodLog) follow(timeoutSeconds *int64) error {
	l.mu.Lock()
	from := strconv.FormatInt(l.version, 10)
	l.mu.Unlock()
	watcher, err := l.client.Watch(l.ctx, metav1.ListOptions{
		ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: timeoutSeconds,
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok {
			// A connection that breaks off in mid-event is no gap.
			if err := apierrors.FromObject(event.Object); !apierrors.HasStatusCause(err, "ClientWatchDecoding") {
				return err
			}
			return nil
		}
		l.record(event.Type, pod)
	}
	return nil
}

func (l *PodLog) record(kind watch.EventType, pod *corev1.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil || versionOf(pod) <= l.version {
		return
	}
	l.version = versionOf(pod)
	if kind == watch.Bookmark {
		return
	}
	pod.ManagedFields = nil // Half of a pod's size, and every version is kept.
	l.events = append(l.events, PodEvent{Type: kind, Time: time.Now(), Pod: pod, Previous: l.pods[pod.UID]})
	if kind == watch.Deleted {
		delete(l.pods, pod.UID)
	} else {
		l.pods[pod.UID] = pod
	}
	l.changed.Broadcast()
}

func (l *PodLog) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = fmt.Errorf("the pod log has stopped: %w", err)
	}
	l.cancel()
	l.changed.Broadcast()
}

// Err returns nil while the log is complete and running.
func (l *PodLog) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Close stops the log.
func (l *PodLog) Close() {
	l.fail(errors.New("it was closed"))
}

// Subscribe calls handle for each later event, in order, on a goroutine of its
// own. handle may be slow, and may read a Tracker.
func (l *PodLog) Subscribe(handle func(PodEvent)) {
	l.mu.Lock()
	next := len(l.events)
	l.mu.Unlock()
	go func() {
		for ; ; next++ {
			event, ok := l.awaitEvent(next)
			if !ok {
				return
			}
			handle(event)
		}
	}()
}

// Events returns every event so far, once the log has caught up with the API server.
func (l *PodLog) Events() ([]PodEvent, error) {
	l.catchUp(false)
	_, events, err := l.state()
	return events, err
}

func (l *PodLog) awaitEvent(index int) (PodEvent, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for index == len(l.events) {
		if l.err != nil {
			return PodEvent{}, false
		}
		l.changed.Wait()
	}
	return l.events[index], true
}

// catchUp waits until the log has seen every pod reach the state that the
// server has now, or a later one. A pod that came and went entirely within the
// watch's lag leaves no state to compare; with transients, it waits for those too.
func (l *PodLog) catchUp(transients bool) {
	list, err := l.client.List(l.ctx, metav1.ListOptions{})
	// A list's version counts writes to all resources, so the watch may never reach it.
	if err == nil && transients && !l.reached(versionOf(list)) {
		// Only the end of a watch says that there is no more, and one second is the shortest.
		err = l.follow(new(int64(1)))
	}
	if err == nil {
		err = Wait(l.ctx, patience, "the watch to catch up", func(context.Context) (bool, error) { return l.covers(list), nil })
	}
	if err != nil {
		l.fail(err)
	}
}

func (l *PodLog) reached(version int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.version >= version
}

func (l *PodLog) covers(list *corev1.PodList) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.version >= versionOf(list) {
		return true
	}
	for i := range list.Items {
		if versionOf(&list.Items[i]) > l.version {
			return false
		}
	}
	// Every listed pod is known, so any further one awaits its deletion.
	return len(l.pods) == len(list.Items)
}

// state returns the pods that exist after the events so far.
func (l *PodLog) state() ([]*corev1.Pod, []PodEvent, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.pods)), l.events, l.err
}

// versionOf reads a resource version, which on etcd is always a number.
func versionOf(object interface{ GetResourceVersion() string }) int64 {
	version, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	return version
}
