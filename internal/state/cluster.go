// Package state is what the controllers share: the cluster as their caches have it, one snapshot of that, and past repairs.
package state

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// View is the cluster as a replica's caches have it, which may lag. Its objects must not be changed.
type View interface {
	client.Reader
	client.FieldIndexer
	// Synced is closed once the caches are whole.
	Synced() <-chan struct{}
	// Generation rises after each change to the Inventory.
	Generation() uint64
	Inventory() *collect.Inventory
	// WatchPods has each update of a pod reported.
	WatchPods(ctx context.Context, updated func(old, pod *corev1.Pod)) error
}

// Cluster is all that a replica's controllers know of the world, and their way to change it.
type Cluster struct {
	// Live reads from the API server.
	Live   client.Client
	View   View
	Clock  clock.WithDelayedExecution
	Policy policy.Policy
	// Elected is closed once this replica leads.
	Elected <-chan struct{}

	secret      atomic.Pointer[string]
	autoscalers atomic.Pointer[autoscalers]

	mu         sync.Mutex
	linker     snapshot.Linker
	last       Snapshot
	generation uint64
}

// Secret gives what all replicas sign their stamps with. It is empty until SetSecret.
func (c *Cluster) Secret() string { return ptr.Deref(c.secret.Load(), "") }

// SetSecret takes it from whoever has read it.
func (c *Cluster) SetSecret(secret string) { c.secret.Store(&secret) }

// Leads reports whether this replica may write.
func (c *Cluster) Leads() bool { return isClosed(c.Elected) }

// Ready reports whether the caches can be read without waiting.
func (c *Cluster) Ready() bool { return isClosed(c.View.Synced()) }

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// Pods writes to pods and nodes.
func (c *Cluster) Pods() *apply.Writer { return apply.New(c.Live) }

// Pools writes to NodePools.
func (c *Cluster) Pools() karpenter.PoolWriter {
	return karpenter.PoolWriter{Client: c.Live, Clock: c.Clock}
}

// Snapshot is the View at one moment, linked up. All controllers share it, and none may change it.
type Snapshot struct {
	*snapshot.Snapshot
	Inventory *collect.Inventory

	indexed func() *fit.State
}

// Snapshot gives the cluster as the View has it now. The objects are linked again only after a change.
func (c *Cluster) Snapshot() Snapshot { return c.Recent(0) }

// Recent is Snapshot for a caller that may come in crowds, and can do with one of this age.
func (c *Cluster) Recent(age time.Duration) Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The generation is read first, so that a change during the linking brings another.
	now, generation := c.Clock.Now(), c.View.Generation()
	if c.last.Snapshot == nil || generation != c.generation && now.Sub(c.last.Now) >= age || !c.last.Expires.IsZero() && now.After(c.last.Expires) {
		// The old one need not be kept while the new one grows.
		c.last = Snapshot{}
		inventory := c.View.Inventory()
		inventory.Now = now
		c.noteAutoscalers(inventory)
		c.last, c.generation = indexed(inventory, c.linker.Link(inventory.Objects, inventory.Capacity())), generation
	}
	current, linked := c.last, *c.last.Snapshot
	current.Snapshot, linked.Now = &linked, now
	return current
}

func indexed(inventory *collect.Inventory, s *snapshot.Snapshot) Snapshot {
	return Snapshot{Snapshot: s, Inventory: inventory, indexed: sync.OnceValue(func() *fit.State { return fit.New(s) })}
}

// State gives the cluster for a simulation of the caller's own.
func (s Snapshot) State() *fit.State {
	fork := s.indexed().Fork()
	fork.Snapshot = s.Snapshot
	return fork
}

// Diagnose gives a diagnosis of the caller's own.
func (s Snapshot) Diagnose(p policy.Policy) *diagnose.Cluster { return diagnose.From(s.State(), p) }

// Unreserved gives the cluster as a repair's own pods meet it: without the taints that keep room for them.
func (s Snapshot) Unreserved(id marks.ID) Snapshot {
	reserved := func(node *corev1.Node) bool { return marks.ReservedBy(node) == id }
	if !slices.ContainsFunc(s.Inventory.Nodes, reserved) {
		return s
	}
	inventory := *s.Inventory
	inventory.Now, inventory.Nodes = s.Now, lists.Map(inventory.Nodes, func(node *corev1.Node) *corev1.Node {
		if reserved(node) {
			node = node.DeepCopy()
			marks.Unreserve(node)
		}
		return node
	})
	return indexed(&inventory, inventory.Snapshot())
}
