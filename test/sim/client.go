package sim

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// reader answers from a store.
type reader struct {
	store   store
	indexes map[string]client.IndexerFunc
}

func (r reader) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	object := r.store.named(into, key.Name)
	if object == nil || object.GetNamespace() != key.Namespace {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	copyInto(into, object)
	return nil
}

func copyInto(into, object client.Object) {
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(object.DeepCopyObject()).Elem())
}

func (r reader) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	asked := new(client.ListOptions).ApplyOptions(options)
	var items []runtime.Object
	for _, object := range r.store[reflect.PointerTo(reflect.ValueOf(into).Elem().FieldByName("Items").Type().Elem())] {
		matches := (asked.Namespace == "" || asked.Namespace == object.GetNamespace()) &&
			(asked.LabelSelector == nil || asked.LabelSelector.Matches(labels.Set(object.GetLabels())))
		if asked.FieldSelector != nil {
			field := asked.FieldSelector.Requirements()[0]
			matches = matches && slices.Contains(r.indexes[field.Field](object), field.Value)
		}
		if matches && ptr.Deref(asked.UnsafeDisableDeepCopy, false) {
			items = append(items, object)
		} else if matches {
			items = append(items, object.DeepCopyObject())
		}
	}
	return meta.SetList(into, items)
}

var apiIndexes = map[string]client.IndexerFunc{
	"spec.nodeName": func(pod client.Object) []string { return []string{pod.(*corev1.Pod).Spec.NodeName} },
}

// connection is one replica's way to the API server, on which things go wrong. What the controllers never call is left nil.
type connection struct {
	client.Client
	*replica
}

var errKilled = errors.New("the controller has been killed")

// reach lets the cluster act before a request.
func (c connection) reach() error {
	if w := c.world; w.chance(w.Odds.Interleave) {
		w.run(&w.actors[w.dice.IntN(len(w.actors))])
	}
	if c.dead {
		return errKilled
	}
	return nil
}

func (c connection) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if err := c.reach(); err != nil {
		return err
	}
	return reader{store: c.world.store}.Get(ctx, key, into)
}

func (c connection) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	if err := c.reach(); err != nil {
		return err
	}
	return reader{c.world.store, apiIndexes}.List(ctx, into, options...)
}

// send makes a write, and fills the object in from the reply. serve gets a copy of its own each time.
func (c connection) send(verb string, object client.Object, serve func(client.Object) (client.Object, error)) (err error) {
	w := c.world
	if err = c.reach(); err == nil && w.Intercept != nil {
		err = w.Intercept(verb, object)
	}
	killed := w.chance(w.Odds.Kill)
	if killed {
		c.kill()
	}
	switch {
	case err != nil:
		return err
	case killed && w.dice.IntN(2) == 0:
		return errKilled
	case w.chance(w.Odds.Refuse):
		return apierrors.NewServiceUnavailable("try again")
	}
	var reply client.Object
	request := copyOf(object)
	w.as(elbowroom, func() { reply, err = serve(copyOf(request)) })
	if err == nil && w.chance(w.Odds.Repeat) {
		// As from a proxy that takes the first for lost.
		w.after(10*time.Second, func() { w.as(elbowroom, func() { _, _ = serve(request) }) })
	}
	if killed || w.chance(w.Odds.DropReply) {
		return apierrors.NewTimeoutError("no reply", 0)
	}
	if reply != nil {
		copyInto(object, reply)
	}
	return err
}

func (c connection) Create(_ context.Context, object client.Object, options ...client.CreateOption) error {
	if review, asks := object.(*authorizationv1.SelfSubjectAccessReview); asks {
		review.Status.Allowed = true
		return c.reach()
	}
	dryRun := len(new(client.CreateOptions).ApplyOptions(options).DryRun) > 0
	return c.send("create", object, func(o client.Object) (client.Object, error) { return c.world.create(o, dryRun) })
}

func (c connection) Patch(_ context.Context, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
	data, err := patch.Data(object)
	if err != nil {
		return err
	}
	return c.send("patch", object, func(o client.Object) (client.Object, error) { return c.world.patch(o, data) })
}

func (c connection) Delete(_ context.Context, object client.Object, options ...client.DeleteOption) error {
	conditions := new(client.DeleteOptions).ApplyOptions(options).Preconditions.DeepCopy()
	return c.send("delete", object, func(o client.Object) (client.Object, error) {
		current, err := c.world.current(o, conditions)
		if err == nil {
			c.world.Delete(current)
		}
		return nil, err
	})
}

func (c connection) Status() client.SubResourceWriter            { return subresource{connection: c} }
func (c connection) SubResource(string) client.SubResourceClient { return subresource{connection: c} }

// subresource is a Remediation's status, or a pod's eviction.
type subresource struct {
	client.SubResourceClient
	connection connection
}

func (s subresource) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	return s.connection.send("update", object, s.connection.world.update)
}

func (s subresource) Patch(ctx context.Context, object client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	return s.connection.Patch(ctx, object, patch)
}

func (s subresource) Create(_ context.Context, pod, eviction client.Object, _ ...client.SubResourceCreateOption) error {
	options := eviction.(*policyv1.Eviction).DeleteOptions.DeepCopy()
	return s.connection.send("evict", pod, func(o client.Object) (client.Object, error) { return nil, s.connection.world.evict(o, options) })
}
