package policy

import (
	"k8s.io/apimachinery/pkg/types"
)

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
