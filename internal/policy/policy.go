// Package policy works out what has been asked of Elbowroom, and what it is
// allowed to do, from annotations and the configuration.
package policy

import (
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/types"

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

	defaultSpread []Spread
}

// Setbacks keep a repair from trying again what has just failed.
type Setbacks struct {
	// Resting are instance types, or spot pools as Rest words them, that did not launch.
	Resting []string
	// Starved are the workloads for which an autoscaler brought no node, although one seemed to be on offer.
	Starved []types.UID
}

// Rest names what is rested: a type, or a type in one zone.
func Rest(instanceType, zone string) string {
	if zone == "" {
		return instanceType
	}
	return instanceType + " in " + zone
}

// New wraps a configuration that has been validated.
func New(config v1alpha1.Configuration) Policy {
	spread, _ := ParseSpread(config.DefaultSpread)
	return Policy{Configuration: config, defaultSpread: spread}
}

// Withheld names the setting that keeps the controller from acting for a workload, or is empty.
// A request, which is a Remediation that a user created, stands in for an opt-in and for nothing else.
func (p Policy) Withheld(w *snapshot.Workload, wishes Wishes, requested bool) string {
	switch {
	case wishes.OptedOut:
		return "remove the annotation " + v1alpha1.AnnotationRepair + `: "false"`
	case p.Excludes(w.Namespace):
		return fmt.Sprintf("remove %s from excludedNamespaces", w.Namespace)
	case w.Kind == snapshot.KindDaemonSet && !matchesAny(p.DaemonSets.Namespaces, w.Namespace):
		return fmt.Sprintf("add %s to daemonSets.namespaces", w.Namespace)
	case p.Mode == v1alpha1.ModeObserve:
		return "set mode to annotated or all"
	case p.Paused:
		return "set paused to false"
	case w.Kind == snapshot.KindDaemonSet || p.Consents(wishes) || requested && p.AllowRequests:
		return ""
	default:
		return fmt.Sprintf(`annotate %s with %s: "true", or set mode to all`, w, v1alpha1.AnnotationRepair)
	}
}

// Consents reports whether a workload has agreed to repairs, by annotation or through the mode.
func (p Policy) Consents(wishes Wishes) bool {
	return wishes.OptedIn || p.Mode == v1alpha1.ModeAll && !wishes.OptedOut
}

// Excludes reports whether a namespace's pods are off limits.
func (p Policy) Excludes(namespace string) bool { return matchesAny(p.ExcludedNamespaces, namespace) }

// AllowsType reports whether an instance type may be added to a pool.
func (p Policy) AllowsType(name string) bool { return matchesAny(p.Capacity.InstanceTypes, name) }

// WithinRaise reports whether a limit is at most a percentage above the one that was set.
func WithinRaise(set, raised int64, percent int32) bool {
	return float64(raised) <= float64(set)*(100+float64(percent))/100
}

// Affords reports whether an hourly price is within the cap. One that is not known is.
func (p Policy) Affords(price float64) bool {
	return p.Capacity.MaxHourlyPrice == 0 || price <= p.Capacity.MaxHourlyPrice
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
