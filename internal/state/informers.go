package state

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/discovery"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/collect/trim"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// discoveryInterval is how often to look whether Karpenter has been installed, or the cluster upgraded.
const discoveryInterval = 15 * time.Second

// Informers is the View of a real cluster.
type Informers struct {
	client.Reader
	client.FieldIndexer
	// Cloud, if set before the start, gives what is known of the cloud. Poke must be called when that changes.
	Cloud func() *cloud.View

	manager    manager.Manager
	discovery  discovery.ServerVersionInterface
	changed    chan struct{}
	synced     chan struct{}
	generation atomic.Uint64
	// optional are the kinds that have not been found yet, in groups that come together.
	optional [][]collect.Slot

	mu      sync.RWMutex
	version string
	// readers each add one informer's objects to an inventory.
	readers []func(*collect.Inventory)
}

// Poke notes a change.
func (v *Informers) Poke() {
	v.generation.Add(1)
	select {
	case v.changed <- struct{}{}:
	default:
	}
}

// NewInformers adds them to a manager. They run on every replica, since each serves the webhook.
func NewInformers(mgr manager.Manager) (*Informers, error) {
	versions, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	v := &Informers{Reader: mgr.GetCache(), FieldIndexer: mgr.GetFieldIndexer(), manager: mgr, discovery: versions, changed: make(chan struct{}, 1), synced: make(chan struct{})}
	return v, mgr.Add(v)
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Informers) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (v *Informers) Start(ctx context.Context) error {
	if err := v.watchBuiltIns(ctx); err != nil {
		return ignoreShutdown(ctx, err)
	}
	slots := collect.AllSlots()
	v.optional = [][]collect.Slot{slots.Karpenter}
	if err := v.discover(ctx); err != nil {
		return ignoreShutdown(ctx, err)
	}
	// What rests on a node class that cannot be read is an estimate, which is no reason not to start.
	v.optional = append(slices.Collect(slices.Chunk(slots.NodeClasses, 1)), v.optional...)
	retry := func() {
		if err := ignoreShutdown(ctx, v.discover(ctx)); err != nil {
			log.FromContext(ctx).Error(err, "looking for Karpenter and its node classes")
		}
	}
	retry()
	close(v.synced)
	for ticker := time.NewTicker(discoveryInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			retry()
		}
	}
}

func ignoreShutdown(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // being told to stop is no failure
	}
	return err
}

func (v *Informers) watchBuiltIns(ctx context.Context) error {
	slots := collect.AllSlots()
	sources := v.shared(slots.BuiltIn)
	// Of all events, only the autoscalers' are read. A field selector takes one value, so each has a cache of its own.
	for _, autoscaler := range trim.EventSources {
		events, err := cache.New(v.manager.GetConfig(), cache.Options{
			Scheme: v.manager.GetScheme(), Mapper: v.manager.GetRESTMapper(), HTTPClient: v.manager.GetHTTPClient(),
			DefaultTransform: newTrimmer(), DefaultFieldSelector: fields.OneTermEqualSelector("source", autoscaler),
		})
		if err != nil {
			return err
		}
		go func() { _ = events.Start(ctx) }() // it fails only if started twice
		sources = append(sources, source{events, slots.Event})
	}
	return v.watch(ctx, sources...)
}

// discover notes the cluster's version, and starts to watch Karpenter's kinds once they exist.
func (v *Informers) discover(ctx context.Context) error {
	version, err := v.discovery.ServerVersion()
	if err != nil {
		return fmt.Errorf("asking for the cluster's version: %w", err)
	}
	v.mu.Lock()
	if v.version != version.GitVersion {
		v.version = version.GitVersion
		v.Poke()
	}
	v.mu.Unlock()
	v.optional = slices.DeleteFunc(v.optional, func(slots []collect.Slot) (watched bool) {
		failure := v.mayList(ctx, slots[0].Empty)
		if failure == nil {
			failure = v.watch(ctx, v.shared(slots)...)
		}
		if !meta.IsNoMatchError(failure) && !apierrors.IsNotFound(failure) {
			err = errors.Join(err, failure)
		}
		return failure == nil
	})
	return err
}

// mayList gives the API server's refusal of a kind, which an informer would wait out for ever.
func (v *Informers) mayList(ctx context.Context, empty client.Object) error {
	kind, err := apiutil.GVKForObject(empty, v.manager.GetScheme())
	if err != nil {
		return err
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind)
	return v.manager.GetAPIReader().List(ctx, &list, client.Limit(1))
}

// Changed receives when something has changed since it last did. It has one reader.
func (v *Informers) Changed() <-chan struct{} { return v.changed }

// Synced implements View.
func (v *Informers) Synced() <-chan struct{} { return v.synced }

// Generation implements View.
func (v *Informers) Generation() uint64 { return v.generation.Load() }

// Inventory implements View.
func (v *Informers) Inventory() *collect.Inventory {
	v.mu.RLock()
	defer v.mu.RUnlock()
	inventory := &collect.Inventory{Objects: snapshot.Objects{Version: v.version}}
	for _, read := range v.readers {
		read(inventory)
	}
	if v.Cloud != nil {
		inventory.Cloud = v.Cloud()
	}
	return inventory
}

// WatchPods implements View.
func (v *Informers) WatchPods(ctx context.Context, updated func(old, pod *corev1.Pod)) error {
	informer, err := v.manager.GetCache().GetInformer(ctx, &corev1.Pod{}, cache.BlockUntilSynced(false))
	if err == nil {
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, pod any) { updated(old.(*corev1.Pod), pod.(*corev1.Pod)) }})
	}
	return err
}

// source is one kind of object, and the cache that holds it.
type source struct {
	cache cache.Cache
	collect.Slot
}

func (v *Informers) shared(slots []collect.Slot) []source {
	return lists.Map(slots, func(slot collect.Slot) source { return source{v.manager.GetCache(), slot} })
}

// watch adds all the sources or none, once they have synced.
func (v *Informers) watch(ctx context.Context, sources ...source) error {
	var readers []func(*collect.Inventory)
	var synced []toolscache.InformerSynced
	for _, s := range sources {
		informer, err := s.cache.GetInformer(ctx, s.Empty, cache.BlockUntilSynced(false))
		if err != nil {
			return fmt.Errorf("watching %T: %w", s.Empty, err)
		}
		// Listing through the client would copy every object for every snapshot.
		stored, ok := informer.(toolscache.SharedInformer)
		if !ok {
			return fmt.Errorf("watching %T: the informer has no store", s.Empty)
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { v.Poke() }, UpdateFunc: func(any, any) { v.Poke() }, DeleteFunc: func(any) { v.Poke() },
		}); err != nil {
			return err
		}
		synced = append(synced, informer.HasSynced)
		readers = append(readers, func(inventory *collect.Inventory) {
			for _, item := range stored.GetStore().List() {
				s.Add(inventory, item.(client.Object))
			}
		})
	}
	if !toolscache.WaitForCacheSync(ctx.Done(), synced...) {
		return ctx.Err()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.readers = append(v.readers, readers...)
	v.Poke()
	return nil
}
