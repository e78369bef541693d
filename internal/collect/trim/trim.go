// Package trim cuts objects down to what diagnosis and planning read. It names
// what stays, so that a field which Kubernetes adds later cannot leak into a snapshot.
package trim

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/ownership"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
)

// Object trims obj in place, and leaves other types than an inventory's alone.
func Object(obj runtime.Object) {
	switch o := obj.(type) {
	case *corev1.Pod:
		pod(o)
	case *corev1.Node:
		node(o)
	case *appsv1.Deployment:
		notePreferencePolicy(o)
		stampedTemplate(&o.ObjectMeta, &o.Spec.Template)
	case *appsv1.DaemonSet:
		stampedTemplate(&o.ObjectMeta, &o.Spec.Template)
	case *appsv1.StatefulSet:
		stampedTemplate(&o.ObjectMeta, &o.Spec.Template)
		for i := range o.Spec.VolumeClaimTemplates {
			claim(&o.Spec.VolumeClaimTemplates[i])
			metadata(&o.Spec.VolumeClaimTemplates[i])
		}
	case *appsv1.ReplicaSet:
		template(&o.Spec.Template)
	case *batchv1.Job:
		template(&o.Spec.Template)
	case *corev1.ReplicationController:
		if o.Spec.Template != nil {
			template(o.Spec.Template)
		}
	case *corev1.Service:
		o.Spec = corev1.ServiceSpec{Selector: o.Spec.Selector, PublishNotReadyAddresses: o.Spec.PublishNotReadyAddresses}
		o.Status = corev1.ServiceStatus{}
	case *networkingv1.NetworkPolicy:
		networkPolicy(&o.Spec)
	case *corev1.PersistentVolumeClaim:
		claim(o)
	case *corev1.PersistentVolume:
		persistentVolume(o)
	case *storagev1.StorageClass:
		storageClass(o)
	case *storagev1.CSINode:
		o.Spec.Drivers = keep(o.Spec.Drivers, func(d *storagev1.CSINodeDriver) (storagev1.CSINodeDriver, bool) {
			return storagev1.CSINodeDriver{Name: d.Name, Allocatable: d.Allocatable}, d.Allocatable != nil
		})
	case *schedulingv1.PriorityClass:
		o.Description = ""
	case *corev1.Event:
		event(o)
	case *corev1.ConfigMap:
		configMap(o)
	case *karpv1.NodePool:
		o.Spec.Template.Annotations = annotations(o.Spec.Template.Annotations)
		defer o.SetManagedFields(ownership.ToolsEntries(o.ManagedFields))
	case *karpv1.NodeClaim:
		o.Status.ImageID = ""
	case *corev1.Namespace:
		o.Spec, o.Status = corev1.NamespaceSpec{}, corev1.NamespaceStatus{Phase: o.Status.Phase}
	case *policyv1.PodDisruptionBudget, *corev1.ResourceQuota, *corev1.LimitRange, *nodev1.RuntimeClass:
		// All of their spec and status is about placement.
	case *nodeclass.EC2NodeClass, *nodeclass.AKSNodeClass, *nodeclass.NodeClass:
		// Their types have nothing else.
	default:
		return
	}
	if o, ok := obj.(metav1.Object); ok {
		metadata(o)
	}
}

func metadata(o metav1.Object) {
	o.SetManagedFields(nil)
	o.SetSelfLink("")
	o.SetAnnotations(annotations(o.GetAnnotations()))
}

// keptAnnotations are prefixes. docs/input.md lists them.
var keptAnnotations = []string{
	"elbowroom.dev/",
	"karpenter.sh/",
	"cluster-autoscaler.kubernetes.io/",
	"controller.kubernetes.io/pod-deletion-cost",
	"deployment.kubernetes.io/revision",
	"kubernetes.io/config.mirror",
	"volume.kubernetes.io/selected-node",
	"volume.beta.kubernetes.io/storage-class",
	"pv.kubernetes.io/bind-completed",
	"storageclass.kubernetes.io/is-default-class",
	"scheduler.alpha.kubernetes.io/",
}

func annotations(all map[string]string) map[string]string {
	maps.DeleteFunc(all, func(key, _ string) bool {
		return !slices.ContainsFunc(keptAnnotations, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) &&
			!policy.MeantForElbowroom(key) && !ownership.IsSign(key)
	})
	if len(all) == 0 {
		return nil
	}
	return all
}

func node(n *corev1.Node) {
	n.Spec = corev1.NodeSpec{ProviderID: n.Spec.ProviderID, Unschedulable: n.Spec.Unschedulable, Taints: n.Spec.Taints}
	n.Status = corev1.NodeStatus{
		Capacity:    n.Status.Capacity,
		Allocatable: n.Status.Allocatable,
		NodeInfo:    corev1.NodeSystemInfo{KubeletVersion: n.Status.NodeInfo.KubeletVersion},
		Conditions: keep(n.Status.Conditions, func(c *corev1.NodeCondition) (corev1.NodeCondition, bool) {
			return corev1.NodeCondition{Type: c.Type, Status: c.Status, Reason: c.Reason, LastTransitionTime: c.LastTransitionTime}, true
		}),
	}
}

// networkPolicy keeps the selectors, and no address.
func networkPolicy(spec *networkingv1.NetworkPolicySpec) {
	selectors := func(p *networkingv1.NetworkPolicyPeer) (networkingv1.NetworkPolicyPeer, bool) {
		return networkingv1.NetworkPolicyPeer{PodSelector: p.PodSelector, NamespaceSelector: p.NamespaceSelector}, p.IPBlock == nil
	}
	for i, rule := range spec.Ingress {
		spec.Ingress[i] = networkingv1.NetworkPolicyIngressRule{From: keep(rule.From, selectors)}
	}
	for i, rule := range spec.Egress {
		spec.Egress[i] = networkingv1.NetworkPolicyEgressRule{To: keep(rule.To, selectors)}
	}
}

// keep returns the trimmed form of the wanted elements, with no spare capacity that would hold memory.
func keep[T any](all []T, trimmed func(*T) (T, bool)) []T {
	n := 0
	for i := range all {
		if element, wanted := trimmed(&all[i]); wanted {
			all[n] = element
			n++
		}
	}
	switch n {
	case 0:
		return nil
	case cap(all):
		return all
	}
	return slices.Clone(all[:n])
}
