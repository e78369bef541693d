package sim

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/controllers"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// replica is one process of the controller.
type replica struct {
	world       *World
	cache       *cache
	controllers *controllers.Set
	elected     chan struct{}
	dead        bool

	// The next pass comes after its rest, once the cache has changed or it is due.
	passedAt uint64
	restEnds time.Time
	passDue  time.Time
	// queue holds when each Remediation is next reconciled.
	queue map[string]time.Time
}

// Start runs two replicas of the controller with a configuration.
func (w *World) Start(configuration string) error {
	parsed, err := config.Parse([]byte(configuration))
	w.policy = policy.New(parsed)
	w.policy.Rehearses = true
	for _, pod := range all[*corev1.Pod](w.store) {
		w.FewestReady[appOf(pod)] = len(w.Ready(appOf(pod)))
	}
	w.replicas = []*replica{w.newReplica(), w.newReplica()}
	w.elect()
	return err
}

func (w *World) newReplica() *replica {
	r := &replica{world: w, elected: make(chan struct{}), queue: map[string]time.Time{}}
	r.cache = newCache(w, r.wake)
	cluster := &state.Cluster{Live: connection{replica: r}, View: r.cache, Clock: w.clock, Policy: w.policy, Elected: r.elected}
	cluster.SetSecret("secret")
	var err error
	if r.controllers, err = controllers.New(w.ctx, controllers.Shared{Cluster: cluster, Events: events.New(&record.FakeRecorder{}), Namespace: "elbowroom-system"}); err != nil {
		w.breach("it starts", "%v", err)
	}
	r.cache.catchUp(0)
	return r
}

// elect makes a replica the leader as soon as one runs.
func (w *World) elect() {
	if w.leader = lists.Find(w.replicas, func(r *replica) bool { return !r.dead }); w.leader == nil {
		w.after(time.Second, w.elect)
		return
	}
	close(w.leader.elected)
	w.leader.passDue, w.leader.restEnds = w.Now(), w.Now()
}

// kill loses all that the replica has in memory. Another takes its place, and its lease runs out.
func (r *replica) kill() {
	w := r.world
	if r.dead {
		return
	}
	r.dead, w.Kills = true, w.Kills+1
	w.after(10*time.Second, func() { w.replicas[slices.Index(w.replicas, r)] = w.newReplica() })
	if w.leader == r {
		w.leader = nil
		w.after(5*time.Second, w.elect)
	}
}

// wake does what the controller's watches do.
func (r *replica) wake(object client.Object) {
	for _, remediation := range all[*v1alpha1.Remediation](r.cache.store) {
		if _, queued := r.queue[remediation.Name]; remediation.UID == object.GetUID() || queued && slices.Contains(marks.On(object), marks.IDOf(remediation.UID)) {
			r.queue[remediation.Name] = time.Time{}
		}
	}
}

func (r *replica) step() {
	w := r.world
	if r.dead {
		return
	}
	r.cache.catchUp(w.Odds.Lag)
	if !w.Now().Before(r.restEnds) && (r.passedAt != r.cache.generation || !w.Now().Before(r.passDue)) {
		w.call++
		r.passedAt = r.cache.generation
		_, r.passDue = r.controllers.Loop.Pass(w.ctx)
		// On a large cluster passes are seconds apart.
		if r.restEnds = w.within(10 * time.Second); w.leader != r {
			r.restEnds = w.within(time.Minute)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.queue)) {
		if w.leader != r || r.queue[name].After(w.Now()) {
			continue
		}
		w.call++
		result, err := r.controllers.Remediation.Reconcile(w.ctx, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: Namespace, Name: name}})
		// A poll has to wait for the one worker.
		if r.queue[name] = w.within(3 * time.Second).Add(result.RequeueAfter - time.Second); err == nil && result.RequeueAfter == 0 {
			delete(r.queue, name)
		}
	}
}

// cache is a state.View in which each kind lags by itself.
type cache struct {
	reader
	world *World
	// next is how much of the log has been sent, and backlog what of that has yet to arrive.
	next       int
	backlog    []event
	generation uint64
	changed    func(client.Object)
	podUpdated func(old, pod *corev1.Pod)
}

func newCache(w *World, changed func(client.Object)) *cache {
	return &cache{reader: reader{store: store{}, indexes: map[string]client.IndexerFunc{}}, world: w, changed: changed}
}

func (c *cache) catchUp(lag float64) {
	c.backlog, c.next = append(c.backlog, c.world.log[c.next:]...), len(c.world.log)
	stalled := map[reflect.Type]bool{}
	c.backlog = slices.DeleteFunc(c.backlog, func(e event) bool {
		object := cmp.Or(e.object, e.old)
		kind := reflect.TypeOf(object)
		if stalled[kind] = stalled[kind] || c.world.chance(lag); stalled[kind] {
			return false
		}
		old, _ := c.store.named(object, object.GetName()).(*corev1.Pod)
		c.store.replace(e.old, e.trimmed)
		// The first list of a new replica shows no updates.
		if pod, isPod := e.trimmed.(*corev1.Pod); isPod && old != nil && lag > 0 {
			c.podUpdated(old, pod)
		}
		// Remediations are no part of an inventory.
		if _, isRemediation := object.(*v1alpha1.Remediation); !isRemediation {
			c.generation++
		}
		c.changed(object)
		return true
	})
}

func (c *cache) IndexField(_ context.Context, _ client.Object, field string, extract client.IndexerFunc) error {
	c.indexes[field] = extract
	return nil
}

func (c *cache) WatchPods(_ context.Context, updated func(old, pod *corev1.Pod)) error {
	c.podUpdated = updated
	return nil
}

var synced = func() chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

func (*cache) Synced() <-chan struct{} { return synced }

func (c *cache) Generation() uint64 { return c.generation }

func (c *cache) Inventory() *collect.Inventory {
	s := c.store
	return &collect.Inventory{NodePools: all[*karpv1.NodePool](s), NodeClaims: all[*karpv1.NodeClaim](s), Objects: snapshot.Objects{
		Namespaces: all[*corev1.Namespace](s), Nodes: all[*corev1.Node](s), Pods: all[*corev1.Pod](s),
		Deployments: all[*appsv1.Deployment](s), ReplicaSets: all[*appsv1.ReplicaSet](s), StatefulSets: all[*appsv1.StatefulSet](s),
		DaemonSets: all[*appsv1.DaemonSet](s), DisruptionBudgets: all[*policyv1.PodDisruptionBudget](s), PriorityClasses: all[*schedulingv1.PriorityClass](s),
	}}
}
