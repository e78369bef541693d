package collect

import (
	"maps"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// siblings saves memory: once trimmed, the pods of one owner, and the
// ReplicaSets of one Deployment, are mostly equal, so they can share their parts.
type siblings map[ownerKey]sibling

type ownerKey struct{ namespace, kind, name string }

// sibling is the latest object of an owner.
type sibling struct {
	meta *metav1.ObjectMeta
	spec *corev1.PodSpec
}

func (s siblings) share(obj object) {
	var this sibling
	switch o := obj.(type) {
	case *corev1.Pod:
		this = sibling{&o.ObjectMeta, &o.Spec}
	case *appsv1.ReplicaSet:
		this = sibling{&o.ObjectMeta, &o.Spec.Template.Spec}
		if o.Spec.Selector != nil {
			shareMap(&o.Spec.Selector.MatchLabels, o.Labels)
		}
		shareMap(&o.Spec.Template.Labels, o.Labels)
	default:
		return
	}
	owner := metav1.GetControllerOfNoCopy(obj)
	if owner == nil {
		return
	}
	key := ownerKey{obj.GetNamespace(), owner.Kind, owner.Name}
	last, found := s[key]
	s[key] = this
	if !found {
		return
	}
	shareMap(&this.meta.Labels, last.meta.Labels)
	shareMap(&this.meta.Annotations, last.meta.Annotations)
	shareMap(&this.spec.NodeSelector, last.spec.NodeSelector)
	share(&this.meta.OwnerReferences, &last.meta.OwnerReferences)
	share(&this.spec.InitContainers, &last.spec.InitContainers)
	share(&this.spec.Containers, &last.spec.Containers)
	share(&this.spec.Volumes, &last.spec.Volumes)
	share(&this.spec.Affinity, &last.spec.Affinity)
	share(&this.spec.Tolerations, &last.spec.Tolerations)
	share(&this.spec.TopologySpreadConstraints, &last.spec.TopologySpreadConstraints)
}

func share[T any](field, other *T) {
	if reflect.DeepEqual(field, other) {
		*field = *other
	}
}

func shareMap(field *map[string]string, other map[string]string) {
	if maps.Equal(*field, other) {
		*field = other
	}
}
