package sim

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// store holds objects by type, in the order of their names. A stored object is never changed, and neither is a list that was given out.
type store map[reflect.Type][]client.Object

func (s store) find(kind reflect.Type, name string) (int, bool) {
	return slices.BinarySearchFunc(s[kind], name, func(o client.Object, name string) int { return strings.Compare(o.GetName(), name) })
}

// named gives the object of the type and name that another has, or nil. No two namespaces share a name here.
func (s store) named(like client.Object, name string) client.Object {
	if i, found := s.find(reflect.TypeOf(like), name); found {
		return s[reflect.TypeOf(like)][i]
	}
	return nil
}

// replace takes nil for an object that is new or gone.
func (s store) replace(old, object client.Object) {
	either := cmp.Or(object, old)
	kind := reflect.TypeOf(either)
	i, found := s.find(kind, either.GetName())
	before, after := s[kind][:i], s[kind][i:]
	if found {
		after = after[1:]
	}
	if object == nil {
		s[kind] = slices.Concat(before, after)
	} else {
		s[kind] = slices.Concat(before, []client.Object{object}, after)
	}
}

func all[T client.Object](s store) []T {
	return lists.Map(s[reflect.TypeFor[T]()], func(o client.Object) T { return o.(T) })
}

func get[T client.Object](s store, name string) (object T) {
	object, _ = s.named(object, name).(T)
	return object
}

func copyOf[T client.Object](object T) T { return object.DeepCopyObject().(T) }

// event is one write. old is nil for a creation, and object for a removal.
type event struct {
	at          time.Time
	by          string
	old, object client.Object
	// trimmed is the object as a cache holds it.
	trimmed client.Object
}

func (w *World) write(old, object client.Object) {
	e := event{at: w.Now(), by: w.actor, old: old, object: object}
	if object != nil {
		object.SetResourceVersion(strconv.Itoa(len(w.log) + 1))
		e.trimmed = copyOf(object)
		collect.Trim(e.trimmed)
	}
	w.store.replace(old, object)
	w.log = append(w.log, e)
	w.check(e)
}

// identify gives an object what the API server would on its creation.
func (w *World) identify(object client.Object) {
	serial := fmt.Sprintf("%05x", len(w.log))
	object.SetName(cmp.Or(object.GetName(), object.GetGenerateName()+serial))
	object.SetUID(types.UID("uid-" + serial))
	object.SetCreationTimestamp(metav1.NewTime(w.Now()))
	object.SetGeneration(1)
}

// Create stores copies of objects.
func (w *World) Create(objects ...client.Object) {
	for _, object := range lists.Map(objects, copyOf) {
		w.identify(object)
		w.write(nil, object)
	}
}

// Update changes the object of a name, if there is one.
func Update[T client.Object](w *World, name string, change func(T)) {
	var none T
	if old, exists := w.store.named(none, name).(T); exists {
		object := copyOf(old)
		change(object)
		w.write(old, object)
	}
}

// List gives all objects of a type. They must not be changed.
func List[T client.Object](w *World) []T { return all[T](w.store) }

// Trace tells every write so far, a line each.
func (w *World) Trace() string {
	var trace strings.Builder
	for _, e := range w.log {
		object := cmp.Or(e.object, e.old)
		fmt.Fprintf(&trace, "%5s %-11s %s %s: %s\n", e.at.Sub(fixture.Now), e.by, reflect.TypeOf(object).Elem().Name(), object.GetName(), describe(e.object))
	}
	return trace.String()
}

func describe(object client.Object) string {
	switch o := object.(type) {
	case nil:
		return "gone"
	case *corev1.Pod:
		return fmt.Sprintf("%s on %q, ready %t, stopping %t, detached %t, held by %q, replaces %q, cost %q", o.UID, o.Spec.NodeName, isReady(o),
			o.DeletionTimestamp != nil, isDetached(o), o.Labels[marks.HeldBy], o.Annotations[marks.Replaces], o.Annotations[corev1.PodDeletionCost])
	case *corev1.Node:
		return fmt.Sprintf("cordoned %t, taints %v", o.Spec.Unschedulable, o.Spec.Taints)
	case *appsv1.Deployment:
		return fmt.Sprintf("%d of %s, %v", *o.Spec.Replicas, o.Spec.Template.Spec.Containers[0].Image, o.Annotations)
	case *appsv1.ReplicaSet:
		return fmt.Sprintf("%d of %d available", o.Status.AvailableReplicas, *o.Spec.Replicas)
	case *v1alpha1.Remediation:
		return fmt.Sprintf("%s %v %s", o.Status.Phase, lists.Map(o.Status.Steps, func(s v1alpha1.StepStatus) string { return string(s.Action) + ":" + string(s.State) }), o.Status.Message)
	default:
		return "written"
	}
}
