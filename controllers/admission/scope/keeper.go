package scope

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/install"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

const (
	// Condition is the name of the match condition. The chart leaves it out, so that no upgrade or self-heal resets it.
	Condition = "concerned"

	// linger is how long an entry outlasts its reason. One is added before its workload exists, and a whole pass can be minutes away.
	linger = 5 * time.Minute
	// checkInterval is how soon a registration that someone has replaced gets its condition again.
	checkInterval = 10 * time.Second
	// leastPause gathers a burst of changes into one write.
	leastPause = 50 * time.Millisecond
	// includePatience is well within the time that the API server gives a webhook.
	includePatience = time.Second
)

// Keeper keeps the conditions, and the eviction webhook's secret path. The leader's works out the list, and any replica's adds to it.
type Keeper struct {
	cluster *state.Cluster
	cached  cache.Cache
	// name is the registration's.
	name    string
	frame   frame
	wake    chan struct{}
	survey  atomic.Pointer[survey]
	settled atomic.Bool

	mu sync.Mutex
	// asked has what Include waits for, and written is closed after the turn that takes it.
	asked   sets.Set[string]
	written chan struct{}
	// listed is as of the last turn. It is nil while there is no condition, and so every pod is sent.
	listed sets.Set[string]

	// needed and unneededSince are the leader's, and only Start touches them.
	needed        sets.Set[string]
	unneededSince map[string]time.Time
}

// NewKeeper keeps the condition in the registration of a name. The namespace is the controller's own.
func NewKeeper(cluster *state.Cluster, cached cache.Cache, name, namespace string) *Keeper {
	return &Keeper{
		cluster: cluster, cached: cached, name: name, frame: frame{policy: cluster.Policy, namespace: namespace},
		wake: make(chan struct{}, 1), asked: sets.New[string](), written: make(chan struct{}), unneededSince: map[string]time.Time{},
	}
}

// Observe takes in a pass over the cluster. Adjusted reports whether a workload's pods get an adjustment.
func (k *Keeper) Observe(c *diagnose.Cluster, changed []*snapshot.Workload, adjusted func(*snapshot.Workload) bool) {
	last := k.survey.Load()
	next := surveyOf(last, c, changed, adjusted)
	k.survey.Store(next)
	if last == nil || !last.wide.Equal(next.wide) || !maps.Equal(last.workloads, next.workloads) || !maps.Equal(last.surging, next.surging) || last.lowest != next.lowest {
		k.poke()
	}
}

// Include returns once the pods of a workload, or of a namespace if the kind is empty, are sent to the webhook. It gives up after a second.
func (k *Keeper) Include(ctx context.Context, workload v1alpha1.Reference) {
	if workload.Kind == "" {
		k.include(ctx, workload.Namespace)
	} else {
		k.include(ctx, entryOf(workload))
	}
}

// IncludeEvictions is Include for the evictions in a namespace.
func (k *Keeper) IncludeEvictions(ctx context.Context, namespace string) {
	if k.frame.policy.Surge.Workloads == v1alpha1.SurgeAnnotated {
		k.include(ctx, evictionsIn+namespace)
	}
}

func (k *Keeper) include(ctx context.Context, entry string) {
	k.mu.Lock()
	written, covered := k.written, k.listed != nil && covers(k.listed, entry)
	if !covered {
		k.asked.Insert(entry)
	}
	k.mu.Unlock()
	if covered {
		return
	}
	k.poke()
	select {
	case <-written:
	case <-ctx.Done():
	case <-time.After(includePatience):
	}
}

func (k *Keeper) poke() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// Settled is a readiness check. A replica that has yet to read the secret would let every eviction pass.
func (k *Keeper) Settled(*http.Request) error {
	if !k.settled.Load() {
		return errors.New("the webhook's registration has not been read yet")
	}
	return nil
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (k *Keeper) Start(ctx context.Context) error {
	remediations, err := k.cached.GetInformer(ctx, &v1alpha1.Remediation{}, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	if _, err := remediations.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { k.poke() }, UpdateFunc: func(any, any) { k.poke() },
	}); err != nil {
		return err
	}
	for elected := k.cluster.Elected; ; {
		select {
		case <-k.wake:
		case <-elected:
			elected = nil
		case <-time.After(checkInterval):
		case <-ctx.Done():
			return nil
		}
		if err := k.turn(ctx, elected == nil); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "telling the API server which pods to send")
			time.AfterFunc(time.Second, k.poke)
		}
		time.Sleep(leastPause)
	}
}

func (k *Keeper) turn(ctx context.Context, leads bool) error {
	ctx, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	k.mu.Lock()
	asked, written := k.asked, k.written
	k.asked, k.written = sets.New[string](), make(chan struct{})
	k.mu.Unlock()
	defer close(written)

	s := k.survey.Load()
	if s == nil {
		return nil
	}
	k.frame.lowest = s.lowest
	if leads {
		open, err := state.OpenRemediations(ctx, k.cached, state.AnyOpen)
		if err != nil {
			return err
		}
		k.needed = repaired(open).Union(s.wide).Insert(slices.Collect(maps.Values(s.workloads))...).Insert(slices.Collect(maps.Values(s.surging))...)
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return k.publish(ctx, asked, leads) })
	k.settled.CompareAndSwap(false, err == nil)
	return err
}

func (k *Keeper) publish(ctx context.Context, asked sets.Set[string], leads bool) error {
	var registration admissionregistrationv1.MutatingWebhookConfiguration
	if err := k.cluster.Live.Get(ctx, client.ObjectKey{Name: k.name}, &registration); err != nil {
		return client.IgnoreNotFound(err)
	}
	before := registration.DeepCopy()
	pods, evictions := webhookIn(&registration, install.PodWebhookName), webhookIn(&registration, install.EvictionWebhookName)
	if pods == nil || evictions == nil {
		return fmt.Errorf("the registration %s lacks the webhook %s or %s", k.name, install.PodWebhookName, install.EvictionWebhookName)
	}
	listed, secret := listOf(conditionOf(pods)), secretOf(&evictions.ClientConfig)
	if leads {
		listed = k.revise(listed, time.Now())
	}
	if leads || listed != nil && !listed.IsSuperset(asked) {
		setCondition(pods, k.frame.expression(listed.Union(asked)))
		setCondition(evictions, k.frame.evictions(listed.Union(asked)))
	}
	if !equality.Semantic.DeepEqual(before, &registration) {
		// A strategic patch touches these fields alone, and leaves the others to Helm or Argo CD.
		if err := k.cluster.Live.Patch(ctx, &registration, client.StrategicMergeFrom(before, client.MergeFromWithOptimisticLock{})); err != nil {
			return err
		}
	}
	k.cluster.SetSecret(secret)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listed = listOf(conditionOf(webhookIn(&registration, install.PodWebhookName)))
	return nil
}

// revise gives what is needed, and of what is listed all that has not been needless for long.
func (k *Keeper) revise(listed sets.Set[string], now time.Time) sets.Set[string] {
	list, needless := k.needed.Clone(), listed.Difference(k.needed)
	maps.DeleteFunc(k.unneededSince, func(entry string, _ time.Time) bool { return !needless.Has(entry) })
	for entry := range needless {
		if k.unneededSince[entry].IsZero() {
			k.unneededSince[entry] = now
		}
		if now.Sub(k.unneededSince[entry]) < linger && !strings.HasPrefix(entry, spared) {
			list.Insert(entry)
		}
	}
	return list
}
