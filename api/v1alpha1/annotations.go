package v1alpha1

// Annotations that users set on a workload, its pod template or its Namespace.
// The nearest wins; docs/annotations.md gives the accepted forms.
const (
	// AnnotationSpread asks for replicas in several domains: "zone, instance-type=2".
	AnnotationSpread = "elbowroom.dev/spread"
	// AnnotationMinOnDemand asks for replicas off spot capacity: "1" or "25%".
	AnnotationMinOnDemand = "elbowroom.dev/min-on-demand"
	// AnnotationRepair opts in with "true". "false" is final in every mode.
	AnnotationRepair = "elbowroom.dev/repair"
	// AnnotationIgnore silences a comma-separated list of reasons.
	AnnotationIgnore = "elbowroom.dev/ignore"
	// AnnotationAllowDowntime lets the last Ready replica stop where it cannot run twice.
	AnnotationAllowDowntime = "elbowroom.dev/allow-downtime"
	// AnnotationSurge, if "true", has an eviction of a pod wait until a replacement is available. It consents to nothing else.
	AnnotationSurge = "elbowroom.dev/surge"
)

// AnnotationEdit is set to "false" on a NodePool that Elbowroom must not change. Types then go into a companion pool.
const AnnotationEdit = "elbowroom.dev/edit"
