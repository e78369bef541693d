package collect

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/collect/defaults"
	"github.com/elbowroom/elbowroom/internal/collect/stream"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// FromManifests reads objects that are about to be applied, such as the output
// of `helm template`, and fills in the API server's defaults. Objects that name
// no namespace get the given one.
func FromManifests(paths []string, stdin io.Reader, namespace string) (*Inventory, error) {
	m := &manifests{builder: newBuilder(), namespace: cmp.Or(namespace, metav1.NamespaceDefault)}
	if err := (sources{stdin: stdin, handler: m, skipEmpty: true}).read(paths); err != nil {
		return nil, err
	}
	if !m.found {
		return nil, named(paths[0], stream.ErrEmpty)
	}
	return m.inventory(), nil
}

// manifests is the stream.Handler of FromManifests.
type manifests struct {
	*builder
	namespace string
	found     bool
}

func (*manifests) BeginList(stream.Object) error { return nil }

func (*manifests) EndList(list stream.Object, _ int) error {
	if stream.IsSnapshot(list.TypeMeta) {
		return fmt.Errorf("this is a %s, not a manifest", list.Kind)
	}
	return nil
}

func (m *manifests) Object(raw stream.Object) error {
	m.found = true
	k, obj, err := decode(raw)
	if k == nil || isPassingHook(obj) {
		return err
	}
	if obj.GetName() == "" {
		if obj.GetGenerateName() == "" {
			return noName(k.Kind)
		}
		obj.SetName(obj.GetGenerateName() + "xxxxx")
	}
	setNamespace(k, obj, m.namespace)
	markUnsetReplicas(obj)
	defaults.Apply(obj)
	if err := validate(obj); err != nil {
		return fmt.Errorf("%s would be rejected: %w", describe(raw), err)
	}
	return m.add(k, obj)
}

// isPassingHook reports a Helm hook that installing or upgrading does not run.
func isPassingHook(obj object) bool {
	hooks := obj.GetAnnotations()["helm.sh/hook"]
	return hooks != "" && !strings.Contains(hooks, "install") && !strings.Contains(hooks, "upgrade")
}

// markUnsetReplicas records that applying obj keeps the live replica count.
func markUnsetReplicas(obj object) {
	mark := func(meta *metav1.ObjectMeta, replicas *int32) {
		delete(meta.Annotations, snapshot.AnnotationReplicasUnset)
		if replicas == nil {
			metav1.SetMetaDataAnnotation(meta, snapshot.AnnotationReplicasUnset, "true")
		}
	}
	switch o := obj.(type) {
	case *appsv1.Deployment:
		mark(&o.ObjectMeta, o.Spec.Replicas)
	case *appsv1.StatefulSet:
		mark(&o.ObjectMeta, o.Spec.Replicas)
	case *appsv1.ReplicaSet:
		mark(&o.ObjectMeta, o.Spec.Replicas)
	}
}
