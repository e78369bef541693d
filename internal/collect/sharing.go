package collect

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/collect/defaults"
)

// sharing saves memory by letting objects hold their equal parts once. Trimmed,
// the pods of one owner are mostly equal, as are the ReplicaSets of one
// Deployment; and a cluster has few distinct resource lists, of 700 bytes each.
type sharing struct {
	siblings  map[ownerKey]sibling
	resources map[string]corev1.ResourceList
}

type ownerKey struct{ namespace, kind, name string }

// sibling is the latest object of an owner.
type sibling struct {
	meta *metav1.ObjectMeta
	spec *corev1.PodSpec
}

func newSharing() sharing {
	return sharing{siblings: map[ownerKey]sibling{}, resources: map[string]corev1.ResourceList{}}
}

// mostRemembered bounds what a shrinker keeps alive of objects that have since been deleted.
const mostRemembered = 2000

// NewShrinker gives a function that trims an object, and has it share parts with those that came shortly before it.
// It is for a cache that lives long, and is safe for concurrent use.
func NewShrinker() func(client.Object) {
	var mutex sync.Mutex
	s := newSharing()
	return func(obj client.Object) {
		// A cache hands some objects in twice. The API server stores no container without an image.
		if spec := podSpecOf(obj); spec != nil && len(spec.Containers) > 0 && spec.Containers[0].Image == "" {
			return
		}
		Trim(obj)
		mutex.Lock()
		defer mutex.Unlock()
		if len(s.siblings)+len(s.resources) > mostRemembered {
			s = newSharing()
		}
		s.add(obj)
	}
}

func (s sharing) add(obj object) {
	shared := false
	switch o := obj.(type) {
	case *corev1.Node:
		s.shareResources(&o.Status.Capacity)
		s.shareResources(&o.Status.Allocatable)
	case *corev1.Pod:
		shared = s.shareWithSibling(sibling{&o.ObjectMeta, &o.Spec})
	case *appsv1.ReplicaSet:
		shared = s.shareWithSibling(sibling{&o.ObjectMeta, &o.Spec.Template.Spec})
		shareLabels(o.Labels, o.Spec.Selector, &o.Spec.Template)
	case *appsv1.Deployment:
		shareLabels(o.Labels, o.Spec.Selector, &o.Spec.Template)
	}
	if spec := podSpecOf(obj); spec != nil && !shared {
		for c := range defaults.Containers(spec) {
			s.shareResources(&c.Resources.Requests)
			s.shareResources(&c.Resources.Limits)
		}
	}
}

func (s sharing) shareResources(list *corev1.ResourceList) {
	if len(*list) == 0 {
		return
	}
	entries := make([]string, 0, len(*list))
	for name, amount := range *list {
		entries = append(entries, string(name)+"="+amount.String())
	}
	slices.Sort(entries)
	key := strings.Join(entries, "\n")
	if known, found := s.resources[key]; found {
		*list = known
	} else {
		s.resources[key] = *list
	}
}

// shareWithSibling reports whether all containers are now shared.
func (s sharing) shareWithSibling(this sibling) bool {
	owner := metav1.GetControllerOfNoCopy(this.meta)
	if owner == nil {
		return false
	}
	key := ownerKey{this.meta.Namespace, owner.Kind, owner.Name}
	last, found := s.siblings[key]
	s.siblings[key] = this
	if !found {
		return false
	}
	shareMap(&this.meta.Labels, last.meta.Labels)
	shareMap(&this.meta.Annotations, last.meta.Annotations)
	shareMap(&this.spec.NodeSelector, last.spec.NodeSelector)
	share(&this.meta.OwnerReferences, &last.meta.OwnerReferences)
	share(&this.spec.Volumes, &last.spec.Volumes)
	share(&this.spec.Affinity, &last.spec.Affinity)
	share(&this.spec.Tolerations, &last.spec.Tolerations)
	share(&this.spec.TopologySpreadConstraints, &last.spec.TopologySpreadConstraints)
	initial := share(&this.spec.InitContainers, &last.spec.InitContainers)
	return share(&this.spec.Containers, &last.spec.Containers) && initial
}

func shareLabels(own map[string]string, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	shareMap(&template.Labels, own)
	if selector != nil {
		shareMap(&selector.MatchLabels, template.Labels)
	}
}

func share[T any](field, other *T) bool {
	equal := reflect.DeepEqual(field, other)
	if equal {
		*field = *other
	}
	return equal
}

func shareMap(field *map[string]string, other map[string]string) {
	if maps.Equal(*field, other) {
		*field = other
	}
}
