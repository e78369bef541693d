package collect

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect/defaults"
	"github.com/elbowroom/elbowroom/internal/collect/stream"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Manifest is what is about to be applied. Its Gaps are the objects that could affect scheduling and cannot be judged.
type Manifest struct {
	Inventory
	Scalers []*autoscalingv2.HorizontalPodAutoscaler
	Holders []snapshot.Holder
	// Written has each object that makes pods as it is written, for what admission looks at and trimming drops.
	Written []Written
	// Misspelt is set where one of the gaps is a field that does not exist.
	Misspelt bool
}

// Written is an untrimmed object that makes pods.
type Written struct {
	Ref      v1alpha1.Reference
	Template *corev1.PodTemplateSpec
	// Object is nil for a Holder.
	Object client.Object
}

// IsWhole reports whether pods are made from the template as it stands. A custom resource's controller may complete it.
func (w Written) IsWhole() bool { return w.Object != nil || w.Ref.Kind == cronJobKind.Kind }

// FromManifests reads objects that are about to be applied, such as the output
// of `helm template`, and fills in the API server's defaults. Objects that name
// no namespace get the given one.
func FromManifests(paths []string, stdin io.Reader, namespace string) (*Manifest, error) {
	m := &manifests{builder: newBuilder(), namespace: cmp.Or(namespace, metav1.NamespaceDefault)}
	if err := (sources{stdin: stdin, handler: m, skipEmpty: true}).read(paths); err != nil {
		return nil, err
	}
	if !m.found {
		return nil, named(paths[0], stream.ErrEmpty)
	}
	m.read.Inventory = *m.inventory()
	return &m.read, nil
}

// manifests is the stream.Handler of FromManifests.
type manifests struct {
	*builder
	namespace string
	found     bool
	read      Manifest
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
	if err := checkKind(raw); err != nil {
		return err
	}
	k, obj, err := decode(raw)
	switch {
	case err != nil:
		return err
	case k == nil:
		return m.other(raw)
	case isPassingHook(obj):
		return nil
	}
	if err := m.name(obj, k.Kind); err != nil {
		return err
	}
	if !k.namespaced {
		obj.SetNamespace("")
	}
	if k.nodeClass {
		m.gap(raw, "only its image family, disks and kubelet settings were compared, and a change of anything else may also drift its nodes")
	} else {
		m.checkFields(raw)
	}
	if slices.Contains([]string{"Node", "NodeClaim", "CSINode"}, k.Kind) {
		m.gap(raw, notModelled)
	} else if k.Kind == "ResourceQuota" {
		m.gap(raw, "only the manifest's pods were held to it, beside the use that the cluster has counted for it so far")
	}
	markUnsetReplicas(obj)
	defaults.Apply(obj)
	if err := validate(obj); err != nil {
		return fmt.Errorf("%s would be rejected: %w", describe(raw), err)
	}
	if whole := obj.DeepCopyObject().(object); templateOf(whole) != nil {
		m.read.Written = append(m.read.Written, Written{v1alpha1.Reference{Kind: k.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}, templateOf(whole), whole})
	}
	return m.add(k, obj)
}

// name gives an object a name and a namespace, as the API server would.
func (m *manifests) name(obj metav1.Object, kind string) error {
	if obj.GetName() == "" {
		if obj.GetGenerateName() == "" {
			return noName(kind)
		}
		obj.SetName(obj.GetGenerateName() + "xxxxx")
	}
	obj.SetNamespace(cmp.Or(obj.GetNamespace(), m.namespace))
	return nil
}

func (m *manifests) gap(raw stream.Object, cause string) {
	resource, _ := meta.UnsafeGuessKindToResource(raw.GroupVersionKind())
	m.header.Gaps = append(m.header.Gaps, snapshot.Gap{Resource: resource.Resource, Object: raw.Kind + "/" + identify(raw).Name, Cause: cause})
}

// isPassingHook reports a Helm hook that installing or upgrading does not run.
func isPassingHook(obj metav1.Object) bool {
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
