package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/lab"
)

// ticker prints what happens, a line each, beside the Ready counts.
type ticker struct {
	began time.Time

	mu sync.Mutex
	// ready is counted from the events, so that each line has the counts of its own moment.
	ready   map[string]int
	said    map[string]bool
	stopped bool
}

// follow shows the repairs until both have succeeded, or one has not.
func (d *demo) follow(ctx context.Context, ready readiness) error {
	t := &ticker{
		began: time.Now(), said: map[string]bool{},
		ready: map[string]int{"web": ready.web.Ready(), "api": ready.api.Ready(), "logs": ready.logs.Ready()},
	}
	defer t.stop()
	fmt.Printf("%21s\n%6s  %3s  %3s  %4s\n", "Ready pods of", "time", "web", "api", "logs")
	t.say("the controller starts")
	d.pods.Subscribe(t.pod)
	return lab.Wait(ctx, patience, "the repairs", func(ctx context.Context) (bool, error) {
		if d.controller.Exited() {
			return false, errors.New("the controller has exited")
		}
		var list v1alpha1.RemediationList
		if err := d.Client.List(ctx, &list); err != nil {
			return false, err
		}
		open, repaired := false, map[string]bool{}
		for i := range list.Items {
			r := &list.Items[i]
			t.remediation(r)
			switch phase := r.Status.Phase; {
			case !phase.Finished():
				open = true
			case phase == v1alpha1.PhaseSucceeded:
				repaired[r.Spec.Subject.Name] = true
			default:
				return false, fmt.Errorf("the repair of %s ended %s: %s", r.Spec.Subject.Name, phase, r.Status.Message)
			}
		}
		return !open && repaired["web"] && repaired["logs"] && ready.logs.Ready() == nodes, d.pods.Err()
	})
}

func (t *ticker) remediation(r *v1alpha1.Remediation) {
	subject := "repair of " + r.Spec.Subject.Kind + "/" + r.Spec.Subject.Name
	for _, step := range r.Status.Steps {
		t.say(fmt.Sprintf("%s: %s", subject, step.Description))
		t.say(fmt.Sprintf("%s: %s %s is %s", subject, step.Action, step.Target.Name, step.State))
	}
	if r.Status.Phase.Finished() {
		t.say(fmt.Sprintf("%s: %s", subject, r.Status.Phase))
	}
}

func (t *ticker) pod(event lab.PodEvent) {
	pod, previous := event.Pod, event.Previous
	was := previous != nil && lab.PodReady(previous)
	is := event.Type != watch.Deleted && lab.PodReady(pod)
	t.mu.Lock()
	if is && !was {
		t.ready[pod.Labels["app"]]++
	} else if was && !is {
		t.ready[pod.Labels["app"]]--
	}
	t.mu.Unlock()

	var what string
	switch {
	case previous == nil && pod.Labels[marks.PlaceholderFor] != "":
		what = "is created, to reserve a place"
	case previous == nil:
		what = "is created"
	case event.Type == watch.Deleted:
		what = "is gone"
	case pod.DeletionTimestamp != nil:
		what = "is stopping"
	case is && !was:
		what = "is Ready on " + pod.Spec.NodeName
	case was && !is:
		what = "is no longer Ready"
	case pod.Spec.NodeName != previous.Spec.NodeName:
		what = "is scheduled to " + pod.Spec.NodeName
	case marks.IsDetached(pod):
		what = "leaves its ReplicaSet, and goes on serving"
	default:
		return
	}
	t.say("  pod " + pod.Name + " " + what)
}

// say prints a line, unless it has before.
func (t *ticker) say(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped && !t.said[line] {
		t.said[line] = true
		fmt.Printf("%5.1fs  %3d  %3d  %4d  %s\n", time.Since(t.began).Seconds(), t.ready["web"], t.ready["api"], t.ready["logs"], line)
	}
}

func (t *ticker) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
}
