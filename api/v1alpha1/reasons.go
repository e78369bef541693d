package v1alpha1

// Reason names a kind of finding, the same way in the CLI, events and docs.
type Reason string

// The reasons; docs/reasons.md explains each.
const (
	ReasonReplicasClumped      Reason = "ReplicasClumped"
	ReasonSpotConcentration    Reason = "SpotConcentration"
	ReasonSinglePointOfFailure Reason = "SinglePointOfFailure"
	ReasonRolloutDeadlock      Reason = "RolloutDeadlock"
	ReasonNotEnoughDomains     Reason = "NotEnoughDomains"
	ReasonUnreachableDomain    Reason = "UnreachableDomain"
	ReasonDaemonSetNoRoom      Reason = "DaemonSetNoRoom"
	ReasonDaemonSetOutranked   Reason = "DaemonSetOutranked"
	ReasonPodTooLarge          Reason = "PodTooLarge"
	ReasonHostPortConflict     Reason = "HostPortConflict"
	ReasonVolumeZoneConflict   Reason = "VolumeZoneConflict"
	ReasonCapacityLimitReached Reason = "CapacityLimitReached"
	ReasonCapacityUnavailable  Reason = "CapacityUnavailable"
	ReasonNodeGroupMismatch    Reason = "NodeGroupMismatch"
	ReasonWaitingForCapacity   Reason = "WaitingForCapacity"
	ReasonDrainBlocked         Reason = "DrainBlocked"
	ReasonInvalidAnnotation    Reason = "InvalidAnnotation"
	ReasonIneffectiveRule      Reason = "IneffectiveRule"
	ReasonUnschedulable        Reason = "Unschedulable"
)

// Reasons lists every Reason.
func Reasons() []Reason {
	return []Reason{
		ReasonReplicasClumped, ReasonSpotConcentration, ReasonSinglePointOfFailure, ReasonRolloutDeadlock,
		ReasonNotEnoughDomains, ReasonUnreachableDomain, ReasonDaemonSetNoRoom, ReasonDaemonSetOutranked,
		ReasonPodTooLarge, ReasonHostPortConflict, ReasonVolumeZoneConflict, ReasonCapacityLimitReached,
		ReasonCapacityUnavailable, ReasonNodeGroupMismatch, ReasonWaitingForCapacity, ReasonDrainBlocked,
		ReasonInvalidAnnotation, ReasonIneffectiveRule, ReasonUnschedulable,
	}
}
