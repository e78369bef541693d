package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Action names what a Step does.
type Action string

const (
	// ActionMovePod starts a replacement elsewhere and evicts the pod once that one is available.
	ActionMovePod Action = "MovePod"
	// ActionEvictPod evicts a pod whose successor cannot start beside it.
	ActionEvictPod Action = "EvictPod"
	// ActionRecreatePod deletes an unscheduled pod so that its successor passes admission again.
	ActionRecreatePod Action = "RecreatePod"
	// ActionAdjustPods changes a workload's new pods at admission.
	ActionAdjustPods Action = "AdjustPods"
	// ActionGrantPriority gives a DaemonSet's new pods Elbowroom's PriorityClass.
	ActionGrantPriority Action = "GrantPriority"
	// ActionReserveCapacity holds a place with a placeholder pod before an eviction.
	ActionReserveCapacity Action = "ReserveCapacity"
	// ActionWidenNodePool lets a NodePool launch more instance types.
	ActionWidenNodePool Action = "WidenNodePool"
	// ActionAddNodePool creates a companion to a NodePool that may not, or cannot, be widened.
	ActionAddNodePool Action = "AddNodePool"
	// ActionRaiseLimit raises a NodePool's limits.
	ActionRaiseLimit Action = "RaiseLimit"
	// ActionAddNodeGroup clones a cloud's node group for one spot pool, at size zero.
	ActionAddNodeGroup Action = "AddNodeGroup"
)

// Reference names a Kubernetes object.
type Reference struct {
	Kind string `json:"kind"`
	// +optional
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// +optional
	UID types.UID `json:"uid,omitempty"`
}

// String gives the form that kubectl accepts, such as Deployment/web.
func (r Reference) String() string { return r.Kind + "/" + r.Name }

// Step is one action of a plan.
type Step struct {
	Action Action    `json:"action"`
	Target Reference `json:"target"`
	// Reason is the finding that the step serves.
	Reason      Reason `json:"reason"`
	Description string `json:"description"`
	// Round groups steps that only help together. The controller plans again after each round.
	Round int32 `json:"round"`
	// Workload is the top owner of a target pod.
	// +optional
	Workload *Reference `json:"workload,omitempty"`
	// Node is where the target pod runs.
	// +optional
	Node string `json:"node,omitempty"`
	// Placement says where the target's successor may run.
	// +optional
	Placement *Placement `json:"placement,omitempty"`
	// MakesRoomFor is the Pending pod that is to take the target's place, or to run on the added capacity.
	// +optional
	MakesRoomFor *Reference `json:"makesRoomFor,omitempty"`
	// Adjustment is what an AdjustPods step changes.
	// +optional
	Adjustment *Adjustment `json:"adjustment,omitempty"`
	// Capacity is what a step on a NodePool or a node group adds.
	// +optional
	Capacity *Capacity `json:"capacity,omitempty"`
}

// Capacity is an addition to what an autoscaler may launch.
type Capacity struct {
	// +optional
	InstanceTypes []string `json:"instanceTypes,omitempty"`
	// Zone is that of a node group.
	// +optional
	Zone string `json:"zone,omitempty"`
	// Limits are a NodePool's new ones.
	// +optional
	Limits corev1.ResourceList `json:"limits,omitempty"`
}

// Placement narrows the nodes that a pod may land on.
type Placement struct {
	// Requirements are added to each of the pod's node affinity terms.
	// +optional
	Requirements []corev1.NodeSelectorRequirement `json:"requirements,omitempty"`
	// AvoidNodes are the names of nodes that it must stay off.
	// +optional
	AvoidNodes []string `json:"avoidNodes,omitempty"`
	// AvoidPods stand for AvoidNodes, one on each, since Karpenter launches nothing for a placeholder that names nodes.
	// +optional
	AvoidPods []Reference `json:"avoidPods,omitempty"`
	// MayLaunch is set where the pod needs a node that an autoscaler has yet to launch.
	// +optional
	MayLaunch bool `json:"mayLaunch,omitempty"`
	// SharesNode leaves a launched node open to the other pods of a drain, where it would otherwise be tainted until the pod is bound.
	// +optional
	SharesNode bool `json:"sharesNode,omitempty"`
	// ExpectedNode is where the simulation put the pod; the scheduler may pick another as good.
	// +optional
	ExpectedNode string `json:"expectedNode,omitempty"`
	// Fallback is where a replacement may also go once the pod that it replaces has gone.
	// +optional
	Fallback *Fallback `json:"fallback,omitempty"`
}

// Fallback is the place of a pod that is being moved.
type Fallback struct {
	Node string `json:"node"`
	// Domains are those of the node's labels that a placement rules out and that a hard spread has to go on counting.
	// +optional
	Domains map[string]string `json:"domains,omitempty"`
}

// Adjustment lists changes to a workload's pods that are made at admission.
type Adjustment struct {
	// SpreadPerRevision holds the topology keys whose spread constraints get matchLabelKeys.
	// +optional
	SpreadPerRevision []string `json:"spreadPerRevision,omitempty"`
	// HonorTaints holds the topology keys whose spread constraints get nodeTaintsPolicy: Honor.
	// +optional
	HonorTaints []string `json:"honorTaints,omitempty"`
	// Requirements leave out domains that the pod could never use.
	// +optional
	Requirements []corev1.NodeSelectorRequirement `json:"requirements,omitempty"`
}
