package collect

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
)

type object = client.Object

// kind ties a Kubernetes kind to its place in an Inventory.
type kind struct {
	schema.GroupVersionKind
	resource   string
	namespaced bool
	unlisted   bool
	nodeClass  bool
	empty      func() object
	get        func(*Inventory) []object
	add        func(*Inventory, object)
}

const (
	namespaced    = true
	clusterScoped = false
)

var (
	core        = corev1.SchemeGroupVersion
	apps        = appsv1.SchemeGroupVersion
	karpenterV1 = schema.GroupVersion{Group: "karpenter.sh", Version: "v1"}

	namespaceKind = kindOf(core, "Namespace", "namespaces", clusterScoped, func(i *Inventory) *[]*corev1.Namespace { return &i.Namespaces })
	podKind       = kindOf(core, "Pod", "pods", namespaced, func(i *Inventory) *[]*corev1.Pod { return &i.Pods })
	poolKind      = kindOf(karpenterV1, "NodePool", "nodepools", clusterScoped, func(i *Inventory) *[]*karpv1.NodePool { return &i.NodePools })
	// Only a prediction reads these.
	runtimeKind = kindOf(nodev1.SchemeGroupVersion, "RuntimeClass", "runtimeclasses", clusterScoped, func(i *Inventory) *[]*nodev1.RuntimeClass { return &i.RuntimeClasses })
	eventKind   = kindOf(core, "Event", "events", namespaced, func(i *Inventory) *[]*corev1.Event { return &i.Events })
)

// kinds is in the order of a snapshot file.
var kinds = []*kind{
	namespaceKind,
	kindOf(core, "Node", "nodes", clusterScoped, func(i *Inventory) *[]*corev1.Node { return &i.Nodes }),
	poolKind,
	kindOf(karpenterV1, "NodeClaim", "nodeclaims", clusterScoped, func(i *Inventory) *[]*karpv1.NodeClaim { return &i.NodeClaims }),
	class(kindOf(nodeclass.EC2Version, "EC2NodeClass", "ec2nodeclasses", clusterScoped, func(i *Inventory) *[]*nodeclass.EC2NodeClass { return &i.NodeClasses.EC2 })),
	class(kindOf(nodeclass.AKSVersion, "AKSNodeClass", "aksnodeclasses", clusterScoped, func(i *Inventory) *[]*nodeclass.AKSNodeClass { return &i.NodeClasses.AKS })),
	class(kindOf(nodeclass.AutoModeVersion, "NodeClass", "nodeclasses", clusterScoped, func(i *Inventory) *[]*nodeclass.NodeClass { return &i.NodeClasses.AutoMode })),
	statusKind,
	kindOf(apps, "Deployment", "deployments", namespaced, func(i *Inventory) *[]*appsv1.Deployment { return &i.Deployments }),
	kindOf(apps, "ReplicaSet", "replicasets", namespaced, func(i *Inventory) *[]*appsv1.ReplicaSet { return &i.ReplicaSets }),
	kindOf(apps, "StatefulSet", "statefulsets", namespaced, func(i *Inventory) *[]*appsv1.StatefulSet { return &i.StatefulSets }),
	kindOf(apps, "DaemonSet", "daemonsets", namespaced, func(i *Inventory) *[]*appsv1.DaemonSet { return &i.DaemonSets }),
	kindOf(batchv1.SchemeGroupVersion, "Job", "jobs", namespaced, func(i *Inventory) *[]*batchv1.Job { return &i.Jobs }),
	kindOf(core, "ReplicationController", "replicationcontrollers", namespaced,
		func(i *Inventory) *[]*corev1.ReplicationController { return &i.ReplicationControllers }),
	podKind,
	kindOf(policyv1.SchemeGroupVersion, "PodDisruptionBudget", "poddisruptionbudgets", namespaced,
		func(i *Inventory) *[]*policyv1.PodDisruptionBudget { return &i.DisruptionBudgets }),
	unlisted(kindOf(core, "Service", "services", namespaced, func(i *Inventory) *[]*corev1.Service { return &i.Services })),
	unlisted(kindOf(networkingv1.SchemeGroupVersion, "NetworkPolicy", "networkpolicies", namespaced,
		func(i *Inventory) *[]*networkingv1.NetworkPolicy { return &i.NetworkPolicies })),
	kindOf(core, "ResourceQuota", "resourcequotas", namespaced, func(i *Inventory) *[]*corev1.ResourceQuota { return &i.Quotas }),
	kindOf(core, "LimitRange", "limitranges", namespaced, func(i *Inventory) *[]*corev1.LimitRange { return &i.LimitRanges }),
	kindOf(core, "PersistentVolumeClaim", "persistentvolumeclaims", namespaced,
		func(i *Inventory) *[]*corev1.PersistentVolumeClaim { return &i.Claims }),
	kindOf(core, "PersistentVolume", "persistentvolumes", clusterScoped, func(i *Inventory) *[]*corev1.PersistentVolume { return &i.Volumes }),
	kindOf(storagev1.SchemeGroupVersion, "StorageClass", "storageclasses", clusterScoped,
		func(i *Inventory) *[]*storagev1.StorageClass { return &i.StorageClasses }),
	kindOf(storagev1.SchemeGroupVersion, "CSINode", "csinodes", clusterScoped, func(i *Inventory) *[]*storagev1.CSINode { return &i.CSINodes }),
	runtimeKind,
	kindOf(schedulingv1.SchemeGroupVersion, "PriorityClass", "priorityclasses", clusterScoped,
		func(i *Inventory) *[]*schedulingv1.PriorityClass { return &i.PriorityClasses }),
	eventKind,
}

// statusKind is the one kind of which an Inventory holds a single object.
var statusKind = &kind{
	GroupVersionKind: core.WithKind("ConfigMap"),
	resource:         "configmaps",
	namespaced:       true,
	empty:            func() object { return &corev1.ConfigMap{} },
	get: func(i *Inventory) []object {
		if i.AutoscalerStatus == nil {
			return nil
		}
		return []object{i.AutoscalerStatus}
	},
	add: func(i *Inventory, obj object) { i.AddStatus(obj.(*corev1.ConfigMap)) },
}

func kindOf[T any, P interface {
	*T
	object
}](version schema.GroupVersion, name, resource string, scope bool, field func(*Inventory) *[]P) *kind {
	return &kind{
		GroupVersionKind: version.WithKind(name),
		resource:         resource,
		namespaced:       scope,
		empty:            func() object { return P(new(T)) },
		get: func(i *Inventory) []object {
			return lists.Map(*field(i), func(obj P) object { return obj })
		},
		add: func(i *Inventory, obj object) { *field(i) = append(*field(i), obj.(P)) },
	}
}

// unlisted marks a kind that no cluster is asked for. Saved snapshots hold it, and have to open whole.
func unlisted(k *kind) *kind {
	k.unlisted = true
	return k
}

// class marks a node class. A cluster is asked for it only if one of its NodePools refers to that kind.
func class(k *kind) *kind {
	k.nodeClass = true
	return k
}

func (k *kind) isClassOf(pool *karpv1.NodePool) bool {
	ref := pool.Spec.Template.Spec.NodeClassRef
	return k.nodeClass && ref != nil && ref.Group == k.Group && ref.Kind == k.Kind
}

// findKind returns nil for a kind that no diagnosis reads. It takes any
// version, since the betas of these kinds have the same fields.
func findKind(gk schema.GroupKind) *kind {
	return lists.Find(kinds, func(k *kind) bool { return k.Kind == gk.Kind && k.Group == gk.Group })
}

// Slot is a kind that clusters are asked for, and the way to its place in an Inventory.
type Slot struct {
	Empty client.Object
	Add   func(*Inventory, client.Object)
}

// Slots are the kinds that clusters are asked for.
type Slots struct {
	// BuiltIn are those that every cluster has. Karpenter's come together, and each of the node classes with its provider.
	BuiltIn, Karpenter, NodeClasses []Slot
	// Event is asked for by source.
	Event Slot
}

// AllSlots gives them.
func AllSlots() (slots Slots) {
	for _, k := range kinds {
		switch slot := (Slot{k.empty(), k.add}); {
		case k == eventKind:
			slots.Event = slot
		case k.nodeClass:
			slots.NodeClasses = append(slots.NodeClasses, slot)
		case k.Group == karpenterV1.Group:
			slots.Karpenter = append(slots.Karpenter, slot)
		case !k.unlisted && k != runtimeKind:
			slots.BuiltIn = append(slots.BuiltIn, slot)
		}
	}
	return slots
}
