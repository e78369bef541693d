// Package cleanup takes back what a controller has left in a cluster, going by the marks alone.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

const (
	poll = 250 * time.Millisecond
	// patience is for all repairs together.
	patience    = 90 * time.Second
	pageSize    = 500
	mostWriters = 10
)

// Options vary a Run.
type Options struct {
	// DryRun only reports.
	DryRun bool
	// HandBackTime, unless it is zero, has the pods on the companions' nodes go to other pools, and is how long that may take.
	HandBackTime time.Duration
	// Groups are node groups that are known of, beside those that Remediations name.
	Groups []string
}

// Run takes back everything that a controller which is gone has left open. It reports each thing, and last what stays.
func Run(ctx context.Context, c client.Client, options Options, report func(line string)) error {
	job := &job{Writer: apply.New(c), client: c, pools: karpenter.PoolWriter{Client: c, Clock: clock.RealClock{}}, Options: options, report: report, repairs: map[marks.ID][]deed{}, left: map[string][]string{}}
	// A controller that comes back must not take up a repair that is half undone.
	if err := job.cancelRemediations(ctx); err != nil {
		return err
	}
	// Pools come first, as they need no waiting: a cleanup that is cut short leaves none that launches.
	err := job.settlePools(ctx)
	if surveyErr := job.survey(ctx); surveyErr != nil {
		err = errors.Join(err, surveyErr)
	} else {
		err = errors.Join(err, job.undoRepairs(ctx), job.unpin(ctx), job.unstamp(ctx))
	}
	if err == nil && options.HandBackTime > 0 {
		err = job.handBackAll(ctx)
	}
	job.listWhatStays()
	return err
}

// job is one Run.
type job struct {
	*apply.Writer
	Options
	client client.Client
	pools  karpenter.PoolWriter
	report func(string)

	// repairs holds, for each repair with marks, what its undo comes to.
	repairs map[marks.ID][]deed
	costed  []v1alpha1.Reference
	stamped []*corev1.Pod
	// companions are those that have nodes, and left says by NodePool what is in use.
	companions []string
	left       map[string][]string
}

func (c *job) listWhatStays() {
	for _, pool := range slices.Sorted(maps.Keys(c.left)) {
		for _, what := range c.left[pool] {
			c.report("still in use: " + what)
		}
	}
	// Only the cloud knows which groups are left, and this program does not speak to it.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.Groups))) {
		c.report(fmt.Sprintf("may still exist: node group %s, which Elbowroom created; its owner tag finds all such groups", name))
	}
}

// deed is a change in words: a verb in two forms, and the rest of the line.
type deed struct{ verb, past, what string }

func (c *job) tell(d deed) {
	if c.DryRun {
		c.report("would " + d.verb + " " + d.what)
	} else {
		c.report(d.past + " " + d.what)
	}
}

// do makes a change, unless this is a dry run, and tells of it.
func (c *job) do(d deed, change func() error) error {
	if !c.DryRun {
		if err := change(); err != nil {
			return fmt.Errorf("could not %s %s: %w", d.verb, d.what, err)
		}
	}
	c.tell(d)
	return nil
}

func (c *job) cancelRemediations(ctx context.Context) error {
	var list v1alpha1.RemediationList
	if err := c.client.List(ctx, &list); !meta.IsNoMatchError(err) && client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("listing Remediations: %w", err)
	}
	for i := range list.Items {
		remediation := &list.Items[i]
		for _, step := range remediation.Status.Steps {
			if step.Action == v1alpha1.ActionAddNodeGroup && step.Replacement != nil {
				c.Groups = append(c.Groups, step.Replacement.Name)
			}
		}
		if remediation.Status.Phase.Finished() {
			continue
		}
		apply.Finish(remediation, v1alpha1.PhaseCancelled, "undone by elbowroom cleanup", time.Now())
		closing := deed{"close", "closed", "Remediation " + client.ObjectKeyFromObject(remediation).String()}
		if err := c.do(closing, func() error { return c.client.Status().Update(ctx, remediation) }); err != nil {
			return err
		}
	}
	return nil
}

// undoRepairs takes all in turn, over and over, so that one which is stuck keeps no other waiting.
func (c *job) undoRepairs(ctx context.Context) error {
	open, failures := slices.Sorted(maps.Keys(c.repairs)), map[marks.ID]error{}
	waitErr := wait.PollUntilContextTimeout(ctx, poll, patience, true, func(ctx context.Context) (bool, error) {
		open = slices.DeleteFunc(open, func(id marks.ID) bool {
			if !c.DryRun {
				if done, err := c.Release(ctx, id); err != nil {
					failures[id] = err
					return true
				} else if !done {
					return false
				}
			}
			for _, d := range c.repairs[id] {
				c.tell(d)
			}
			return true
		})
		return len(open) == 0, nil
	})
	for _, id := range open {
		failures[id] = waitErr
	}
	var err error
	for _, id := range slices.Sorted(maps.Keys(failures)) {
		first := c.repairs[id][0]
		err = errors.Join(err, fmt.Errorf("undoing repair %s, to %s %s: %w", id, first.verb, first.what, failures[id]))
	}
	return err
}

func (c *job) unpin(ctx context.Context) error {
	if len(c.costed) == 0 {
		return nil
	}
	return c.do(deed{"remove", "removed", "the deletion costs and pins of " + words.Count(len(c.costed), "pod")}, func() error {
		var writers errgroup.Group
		writers.SetLimit(mostWriters)
		for _, pod := range c.costed {
			writers.Go(func() error {
				return errors.Join(c.ClearCost(ctx, pod), c.Pin(ctx, pod, "", marks.Lease{}), c.LiftGuard(ctx, pod))
			})
		}
		return writers.Wait()
	})
}

// unstamp takes off what surges have left on pods and on drifted nodes.
func (c *job) unstamp(ctx context.Context) error {
	var nodes corev1.NodeList
	err := c.client.List(ctx, &nodes, client.HasLabels{marks.Retiring})
	for _, node := range lists.Pointers(nodes.Items) {
		err = errors.Join(err, c.do(deed{"remove", "removed", "the label " + marks.Retiring + " of node " + node.Name}, func() error { return c.SetRetiring(ctx, node.Name, false) }))
	}
	for _, pod := range c.stamped {
		err = errors.Join(err, c.do(deed{"remove", "removed", "the stamp of pod " + client.ObjectKeyFromObject(pod).String()}, func() error { return c.Unwant(ctx, pod) }))
	}
	return err
}

// survey finds the marks on nodes and pods.
func (c *job) survey(ctx context.Context) error {
	var nodes corev1.NodeList
	if err := c.client.List(ctx, &nodes, client.HasLabels{marks.HeldBy}); err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	for i := range nodes.Items {
		id := marks.ID(nodes.Items[i].Labels[marks.HeldBy])
		c.repairs[id] = append(c.repairs[id], undoOnNode(&nodes.Items[i]))
	}
	for next := ""; ; {
		var pods corev1.PodList
		if err := c.client.List(ctx, &pods, client.Limit(pageSize), client.Continue(next)); err != nil {
			return fmt.Errorf("listing pods: %w", err)
		}
		for i := range pods.Items {
			c.notePod(ctx, &pods.Items[i])
		}
		if next = pods.Continue; next == "" {
			return nil
		}
	}
}

func undoOnNode(node *corev1.Node) deed {
	switch {
	case marks.ReservedBy(node) != "":
		return deed{"remove", "removed", "the taint that reserves node " + node.Name}
	case node.Annotations[marks.Cordoned] != "":
		return deed{"uncordon", "uncordoned", "node " + node.Name}
	default:
		return deed{"lift", "lifted", "the hold on node " + node.Name}
	}
}

func (c *job) notePod(ctx context.Context, pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil {
		return
	}
	for _, id := range slices.Compact(marks.On(pod)) {
		c.repairs[id] = append(c.repairs[id], c.undoOnPod(ctx, pod))
	}
	if pod.Annotations[marks.Wanted] != "" {
		c.stamped = append(c.stamped, pod)
	}
	if pod.Annotations[marks.CostSet] != "" || pod.Annotations[marks.Pinned] != "" || marks.IsGuarded(pod) {
		c.costed = append(c.costed, snapshot.PodRef(pod))
	}
}

func (c *job) undoOnPod(ctx context.Context, pod *corev1.Pod) deed {
	name := client.ObjectKeyFromObject(pod).String()
	switch {
	case pod.Labels[marks.PlaceholderFor] != "":
		return deed{"delete", "deleted", "the placeholder " + name}
	case !marks.IsDetached(pod):
		return deed{"lift", "lifted", "the hold on pod " + name}
	case c.lostItsReplicaSet(ctx, pod):
		return deed{"evict", "evicted", "pod " + name + ", whose ReplicaSet is gone"}
	default:
		return deed{"give", "gave", "pod " + name + " back to its ReplicaSet"}
	}
}

// lostItsReplicaSet only chooses words. Another error is for the undo to meet.
func (c *job) lostItsReplicaSet(ctx context.Context, pod *corev1.Pod) bool {
	set := snapshot.ReplicaSetReference(pod)
	return set == nil || apierrors.IsNotFound(c.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: set.Name}, &appsv1.ReplicaSet{}))
}
