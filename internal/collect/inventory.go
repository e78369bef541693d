// Package collect reads the objects that a diagnosis needs: from a cluster, from
// saved files, or from manifests. It also writes them as a snapshot file.
package collect

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/collect/trim"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
)

// Inventory is everything that was read, trimmed, each kind sorted by namespace
// and name. Objects share their equal parts: copy one before changing it.
type Inventory struct {
	snapshot.Objects
	NodePools   []*karpv1.NodePool
	NodeClaims  []*karpv1.NodeClaim
	NodeClasses nodeclass.All
	// AutoscalerStatus is cluster-autoscaler's status ConfigMap, or nil.
	AutoscalerStatus *corev1.ConfigMap
	// Services and NetworkPolicies come only from files, and are only saved again.
	Services        []*corev1.Service
	NetworkPolicies []*networkingv1.NetworkPolicy
	// Cloud is set only in a controller that has a cloud configured, and is not saved.
	Cloud *cloud.View
}

// AddStatus keeps the first by namespace, but prefers kube-system's: anyone who may create a ConfigMap can give it that name.
func (inv *Inventory) AddStatus(status *corev1.ConfigMap) {
	kept := inv.AutoscalerStatus
	if kept == nil || status.Namespace == metav1.NamespaceSystem || kept.Namespace != metav1.NamespaceSystem && status.Namespace < kept.Namespace {
		inv.AutoscalerStatus = status
	}
}

// Trim drops, in place, what no diagnosis reads. It first stamps a Deployment,
// StatefulSet or DaemonSet with snapshot.AnnotationTemplateDigest, and it gives
// every pod template the requests and host ports that its pods will get.
// Trimming twice changes nothing, and types that no Inventory holds are left alone.
//
// A trimmed object must never be written back with an update.
func Trim(obj runtime.Object) { trim.Object(obj) }
