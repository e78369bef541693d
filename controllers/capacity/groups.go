package capacity

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
)

const (
	// busyInterval is how often the cloud is asked while a group is changing or about to be used, and quietInterval otherwise.
	busyInterval  = 3 * time.Second
	quietInterval = time.Minute
	// templateLife is how long a source's description is kept.
	templateLife = 10 * time.Minute
	// requestLife is how long a request stands if it is not renewed, as when its repair has ended.
	requestLife = 10 * time.Second
	callTimeout = time.Minute
	mostBackoff = 5 * time.Minute
	// refusalLife is how long a group that the cloud would not delete is left alone, so that the others get their turn.
	refusalLife = 10 * time.Minute
)

// Keeper reads the cloud, and makes the one change that the leader asks of it. It runs in the background, so that no pass and no reconcile waits for the cloud.
type Keeper struct {
	provider cloud.Provider
	policy   policy.Policy
	changed  func()
	wake     chan struct{}

	mu   sync.Mutex
	view *cloud.View
	// wanted is to be created, and retiring to be deleted.
	wanted   *request
	retiring string
	refused  map[string]time.Time
	// attentive is until when the cloud is watched closely.
	attentive time.Time

	templatesRead time.Time
	// blind is set where there is no source, and the role may not list groups.
	blind bool
}

type request struct {
	pool    cloud.Pool
	renewed time.Time
	failure *cloud.Error
}

// New gives a Keeper that calls changed each time it has read the cloud.
func New(provider cloud.Provider, p policy.Policy, changed func()) *Keeper {
	return &Keeper{provider: provider, policy: p, changed: changed, wake: make(chan struct{}, 1), refused: map[string]time.Time{}}
}

// View gives what was last read, or nil.
func (k *Keeper) View() *cloud.View {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.view
}

// Want asks for a pool's group, and has to be called until that is Ready. It gives the group once that exists, or the failure that ended the attempt.
func (k *Keeper) Want(pool cloud.Pool) (*cloud.Group, *cloud.Error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.wanted == nil || k.wanted.pool != pool || time.Since(k.wanted.renewed) > requestLife {
		k.wanted = &request{pool: pool}
		k.poke()
	}
	k.wanted.renewed, k.attentive = time.Now(), time.Now().Add(k.policy.Limits.MoveTimeout.Duration)
	groups := lists.Pointers(ptr.Deref(k.view, cloud.View{}).Groups)
	return lists.Find(groups, func(g *cloud.Group) bool { return g.Pool == pool }), k.wanted.failure
}

// Retire asks for an owned group to be deleted, if it is still empty by then. While one is asked for, others are not heard.
func (k *Keeper) Retire(name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.retiring == "" && time.Since(k.refused[name]) > refusalLife {
		k.retiring = name
		k.poke()
	}
}

func (k *Keeper) poke() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (k *Keeper) Start(ctx context.Context) error {
	backoff := time.Duration(0)
	for {
		err := k.turn(ctx)
		pause, interval := busyInterval, quietInterval
		if err == nil {
			backoff = 0
		} else if ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "talking to the cloud")
			backoff = min(max(2*backoff, busyInterval), mostBackoff)
			pause = backoff
			if failure, ok := errors.AsType[*cloud.Error](err); ok {
				pause = max(pause, failure.RetryAfter)
			}
		}
		if err != nil || k.isAttentive() {
			interval = 0
		}
		// A request does not cut the pause short, or a throttled cloud would be asked again at once.
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		select {
		case <-time.After(interval):
		case <-k.wake:
		case <-ctx.Done():
			return nil
		}
	}
}

func (k *Keeper) isAttentive() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Now().Before(k.attentive) || k.view != nil && slices.ContainsFunc(k.view.Groups, isChanging)
}

func isChanging(group cloud.Group) bool {
	return group.State == cloud.Creating || group.State == cloud.Deleting
}

func (k *Keeper) turn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := k.read(ctx); err != nil {
		return err
	}
	changed, err := k.change(ctx)
	if changed && err == nil {
		err = k.read(ctx)
	}
	return err
}

// change makes at most one, on groups that have just been read.
func (k *Keeper) change(ctx context.Context) (changed bool, err error) {
	k.mu.Lock()
	wanted, retiring, groups := k.wanted, k.retiring, k.view.Groups
	if wanted != nil && (wanted.failure != nil || time.Since(wanted.renewed) > requestLife) {
		wanted = nil
	}
	k.retiring = ""
	k.mu.Unlock()

	if wanted == nil {
		if retiring == "" || slices.ContainsFunc(groups, func(g cloud.Group) bool { return isChanging(g) && g.Name != retiring }) {
			return false, nil
		}
		return true, k.retire(ctx, retiring)
	}
	i := slices.IndexFunc(groups, func(g cloud.Group) bool { return g.Pool == wanted.pool })
	switch {
	case i >= 0 && groups[i].State != cloud.Creating, i < 0 && slices.ContainsFunc(groups, func(g cloud.Group) bool { return g.State == cloud.Deleting }):
		return false, nil
	case i < 0 && len(groups) >= int(k.policy.Capacity.MaxAddedPools):
		err = &cloud.Error{Cause: cloud.Unsupported, Message: "capacity.maxAddedPools is reached"}
	default:
		_, err = k.provider.Ensure(ctx, wanted.pool)
	}
	if failure, ok := errors.AsType[*cloud.Error](err); ok && failure.Cause != cloud.Transient {
		k.mu.Lock()
		defer k.mu.Unlock()
		wanted.failure = failure
		return false, nil
	}
	return true, err
}

func (k *Keeper) retire(ctx context.Context, name string) error {
	log.FromContext(ctx).Info("deleting an unused node group", "group", name)
	err := k.provider.Delete(ctx, name)
	if failure, ok := errors.AsType[*cloud.Error](err); ok && failure.Cause != cloud.Transient {
		log.FromContext(ctx).Error(err, "leaving an unused node group", "group", name)
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.refused[name] = time.Now(); k.retiring == name {
			k.retiring = ""
		}
		return nil
	}
	return err
}

func (k *Keeper) read(ctx context.Context) (err error) {
	view := cloud.View{}
	if last := k.View(); last != nil {
		view = *last
	}
	if view.InstanceTypes, err = k.provider.InstanceTypes(ctx); err == nil {
		view.Groups, err = k.readGroups(ctx)
	}
	if err == nil && (time.Since(k.templatesRead) > templateLife || len(view.Refusals) > 0) {
		err = k.readTemplates(ctx, &view)
	}
	if err != nil {
		k.refuseAll(err)
		return err
	}
	k.publish(&view)
	return nil
}

// readGroups looks for clones even with no source, since earlier settings may have left some.
// A role that was granted only to read prices is asked once.
func (k *Keeper) readGroups(ctx context.Context) ([]cloud.Group, error) {
	if k.blind {
		return nil, nil
	}
	groups, err := k.provider.Groups(ctx)
	if failure, ok := errors.AsType[*cloud.Error](err); ok && failure.Cause != cloud.Transient && len(k.policy.Capacity.SourceGroups) == 0 {
		log.FromContext(ctx).Info("not looking for node groups that earlier settings may have left", "cause", failure.Message)
		k.blind = true
		return nil, nil
	}
	return groups, err
}

// refuseAll lets findings name a missing permission, where the cloud has never been read.
func (k *Keeper) refuseAll(err error) {
	if last := k.View(); last == nil || last.Templates == nil {
		view := &cloud.View{Refusals: map[string]string{}}
		for _, source := range k.policy.Capacity.SourceGroups {
			view.Refusals[source] = err.Error()
		}
		k.publish(view)
	}
}

func (k *Keeper) publish(view *cloud.View) {
	k.mu.Lock()
	k.view = view
	k.mu.Unlock()
	k.changed()
}

func (k *Keeper) readTemplates(ctx context.Context, view *cloud.View) error {
	templates, refusals := map[string]cloud.Template{}, map[string]string{}
	for _, source := range k.policy.Capacity.SourceGroups {
		template, err := k.provider.Template(ctx, source)
		if failure, ok := errors.AsType[*cloud.Error](err); ok && failure.Cause != cloud.Transient {
			refusals[source] = failure.Message
			continue
		} else if err != nil {
			return err
		}
		template.InstanceTypes = lists.Filter(template.InstanceTypes, k.policy.AllowsType)
		templates[source] = template
	}
	view.Templates, view.Refusals, k.templatesRead = templates, refusals, time.Now()
	return nil
}
