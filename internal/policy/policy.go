// Package policy works out what has been asked of Elbowroom, and what it is
// allowed to do, from annotations and the configuration.
package policy

import (
	"fmt"
	"path"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// The PriorityClasses that DaemonSets are granted. There are two because a class's preemption policy cannot be changed.
const (
	DaemonSetClass           = "elbowroom-daemonset"
	PreemptingDaemonSetClass = "elbowroom-daemonset-preempting"
	// DaemonSetPriority is the highest that a class other than the system's may have.
	DaemonSetPriority int32 = 1_000_000_000
)

// Policy is a checked configuration.
type Policy struct {
	v1alpha1.Configuration
	// Setbacks are what recent failures have taught.
	Setbacks Setbacks
	// Rehearses is set where the API server is asked before any step, so that no guess at its refusal need stop a plan.
	Rehearses bool

	defaultSpread []Spread
}

// New wraps a configuration that has been validated.
func New(config v1alpha1.Configuration) Policy {
	spread, _ := ParseSpread(config.DefaultSpread)
	return Policy{Configuration: config, defaultSpread: spread}
}

// DeniedBy names the setting that keeps the controller from acting for a workload, or is empty.
// A request, which is a Remediation that a user created, stands in for an opt-in and for nothing else.
func (p Policy) DeniedBy(w *snapshot.Workload, asked WorkloadPolicy, requested bool) string {
	switch {
	case asked.OptedOut:
		return "remove the annotation " + v1alpha1.AnnotationRepair + `: "false"`
	case p.Excludes(w.Namespace):
		return fmt.Sprintf("remove %s from excludedNamespaces", w.Namespace)
	case w.Kind == snapshot.KindDaemonSet && !p.GrantsIn(w.Namespace):
		return fmt.Sprintf("add %s to daemonSets.namespaces", w.Namespace)
	case p.Mode == v1alpha1.ModeObserve:
		return "set mode to annotated or all"
	case p.Paused:
		return "set paused to false"
	case w.Kind == snapshot.KindDaemonSet || p.Consents(asked) || requested && p.AllowRequests:
		return ""
	default:
		return fmt.Sprintf(`annotate %s with %s: "true", or set mode to all`, w, v1alpha1.AnnotationRepair)
	}
}

// Consents reports whether a workload has agreed to repairs, by annotation or through the mode.
func (p Policy) Consents(asked WorkloadPolicy) bool {
	return asked.OptedIn || p.Mode == v1alpha1.ModeAll && !asked.OptedOut
}

// Surges says for which of a workload's pods an eviction waits: SurgeAll, SurgeAtRisk, or none.
func (p Policy) Surges(namespace string, asked WorkloadPolicy) v1alpha1.SurgeWorkloads {
	switch {
	case asked.OptedOut || p.Excludes(namespace) || p.Mode == v1alpha1.ModeObserve || p.Paused || !ptr.Deref(asked.Surge, p.Surge.Workloads != v1alpha1.SurgeAnnotated):
		return ""
	case asked.Surge != nil:
		return v1alpha1.SurgeAll
	default:
		return p.Surge.Workloads
	}
}

// Excludes reports whether a namespace's pods are off limits.
func (p Policy) Excludes(namespace string) bool { return matchesAny(p.ExcludedNamespaces, namespace) }

// GrantsIn reports whether a namespace is one of those whose DaemonSets get room and priority.
func (p Policy) GrantsIn(namespace string) bool {
	return matchesAny(p.DaemonSets.Namespaces, namespace)
}

// CanaryTime is how long a repair's first new pod must stay Ready.
func (p Policy) CanaryTime() time.Duration {
	return ptr.Deref(p.Limits.CanaryTime, p.SettleTime).Duration
}

// PriorityClass is the class that DaemonSets are granted.
func (p Policy) PriorityClass() string {
	if p.DaemonSets.Preempt {
		return PreemptingDaemonSetClass
	}
	return DaemonSetClass
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}
