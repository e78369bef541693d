package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Mode says for which workloads the controller acts.
type Mode string

const (
	// ModeObserve changes nothing and writes only events.
	ModeObserve Mode = "observe"
	// ModeAnnotated reports on all workloads and acts for those that opted in.
	ModeAnnotated Mode = "annotated"
	// ModeAll acts for every workload that has not opted out.
	ModeAll Mode = "all"
)

// Configuration is the controller's configuration file; see docs/configuration.md.
type Configuration struct {
	Mode Mode `json:"mode"`
	// Paused undoes open repairs and starts none. Findings are still reported.
	Paused bool `json:"paused"`
	// SettleTime is how long a finding must stand before the controller warns or acts.
	SettleTime metav1.Duration `json:"settleTime"`
	// ExcludedNamespaces are names or globs whose pods are never changed or moved.
	ExcludedNamespaces []string `json:"excludedNamespaces"`
	// DefaultSpread stands in for AnnotationSpread where no annotation gives one. It opts nothing in.
	DefaultSpread string `json:"defaultSpread"`
	// AllowRequests lets a Remediation that a user creates stand for the workload's opt-in, for that one repair.
	AllowRequests bool `json:"allowRequests"`

	DaemonSets DaemonSetConfiguration `json:"daemonSets"`
	Capacity   CapacityConfiguration  `json:"capacity"`
	Limits     LimitConfiguration     `json:"limits"`
}

// DaemonSetConfiguration says which DaemonSets get room and priority.
type DaemonSetConfiguration struct {
	// Namespaces are names or globs. No annotation can grant what this does.
	Namespaces []string `json:"namespaces"`
	// Preempt lets the granted PriorityClass preempt, which deletes pods with no replacement first.
	Preempt bool `json:"preempt"`
}

// CapacityConfiguration bounds the capacity that Elbowroom asks for.
type CapacityConfiguration struct {
	// InstanceTypes are names or globs of the types that may be added to a NodePool.
	InstanceTypes []string `json:"instanceTypes"`
	// PlaceholderImage runs in the pods that reserve a place. It only has to sleep.
	PlaceholderImage string `json:"placeholderImage"`
}

// LimitConfiguration bounds how fast repairs go. A workload never has more than one at a time.
type LimitConfiguration struct {
	ConcurrentRepairs int32 `json:"concurrentRepairs"`
	// MovesPerHour counts moves and evictions across the cluster.
	MovesPerHour int32 `json:"movesPerHour"`
	// MoveTimeout is how long one step may take before it is undone.
	MoveTimeout metav1.Duration `json:"moveTimeout"`
}
