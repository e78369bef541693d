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

// Leases says when Karpenter's do-not-disrupt is written as a duration, which lapses if the controller stops.
type Leases string

const (
	// LeasesAuto waits until the cluster's Karpenter has been seen to read a duration.
	LeasesAuto Leases = "auto"
	// LeasesAlways takes the administrator's word that it does.
	LeasesAlways Leases = "always"
	// LeasesNever writes "true".
	LeasesNever Leases = "never"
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
	// KarpenterLeases says when holds and pins are written as durations.
	KarpenterLeases Leases `json:"karpenterLeases"`

	Surge      SurgeConfiguration     `json:"surge"`
	DaemonSets DaemonSetConfiguration `json:"daemonSets"`
	Capacity   CapacityConfiguration  `json:"capacity"`
	Limits     LimitConfiguration     `json:"limits"`
}

// SurgeWorkloads says whose evictions wait for a replacement.
type SurgeWorkloads string

const (
	// SurgeAnnotated is for those that have AnnotationSurge.
	SurgeAnnotated SurgeWorkloads = "annotated"
	// SurgeAtRisk is also for those that would lose their last Ready replica, or whose budget never allows a disruption.
	SurgeAtRisk SurgeWorkloads = "atRisk"
	// SurgeAll is for every Deployment that has not opted out.
	SurgeAll SurgeWorkloads = "all"
)

// SurgeConfiguration is about the evictions that others ask for.
type SurgeConfiguration struct {
	Workloads SurgeWorkloads `json:"workloads"`
	// MaxWait is how long an eviction may be held. After that it is the disruption budget's business again.
	MaxWait metav1.Duration `json:"maxWait"`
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
	// InstanceTypes are names or globs of the types that may be added to a NodePool, or get a node group.
	InstanceTypes []string `json:"instanceTypes"`
	// MaxHourlyPrice, in US dollars, keeps out types that are known to cost more. Zero sets no cap.
	MaxHourlyPrice float64 `json:"maxHourlyPrice"`
	// MaxAddedPools caps the NodePools and node groups that Elbowroom owns at one time.
	MaxAddedPools int32 `json:"maxAddedPools"`
	// MaxNodesPerPool is the limit of each of those.
	MaxNodesPerPool int32 `json:"maxNodesPerPool"`
	// LimitRaisePercent is how far a NodePool's limit may be raised above what its owner set.
	LimitRaisePercent int32 `json:"limitRaisePercent"`
	// UnusedTime is how long added capacity stays unused before it is taken back.
	UnusedTime metav1.Duration `json:"unusedTime"`
	// PlaceholderImage runs in the pods that reserve a place. It only has to sleep.
	PlaceholderImage string `json:"placeholderImage"`

	// SourceGroups are the node groups that may be cloned, by their names in the cloud.
	SourceGroups []string `json:"sourceGroups"`
	// At most one cloud is set. It supplies instance shapes and prices, and creates the clones.
	AWS   *AWSConfiguration   `json:"aws,omitempty"`
	Azure *AzureConfiguration `json:"azure,omitempty"`
}

// AWSConfiguration names an EKS cluster.
type AWSConfiguration struct {
	Region  string `json:"region"`
	Cluster string `json:"cluster"`
	// SelfManagedGroups also lets SourceGroups name Auto Scaling groups that EKS does not manage.
	SelfManagedGroups bool `json:"selfManagedGroups"`
}

// AzureConfiguration names an AKS cluster.
type AzureConfiguration struct {
	SubscriptionID string `json:"subscriptionID"`
	ResourceGroup  string `json:"resourceGroup"`
	Cluster        string `json:"cluster"`
	// APIVersion is that of the AKS API. Empty means the stable one that Elbowroom was written against.
	APIVersion string `json:"apiVersion"`
	// Endpoint is that of Azure Resource Manager, for a national cloud. Empty means the public one.
	Endpoint string `json:"endpoint"`
}

// LimitConfiguration bounds how fast and how far repairs go. A workload never has more than one at a time.
type LimitConfiguration struct {
	ConcurrentRepairs int32 `json:"concurrentRepairs"`
	// MovesPerHour counts moves and evictions across the cluster.
	MovesPerHour int32 `json:"movesPerHour"`
	// MaxDomains is the most domains of one key that a spread annotation gets nodes bought or kept for.
	MaxDomains int32 `json:"maxDomains"`
	// MoveTimeout is how long one step may take before it is undone.
	MoveTimeout metav1.Duration `json:"moveTimeout"`
	// CanaryTime is how long a repair's first new pod must stay Ready before a pod is stopped for it. Unset means SettleTime.
	CanaryTime *metav1.Duration `json:"canaryTime,omitempty"`
}
