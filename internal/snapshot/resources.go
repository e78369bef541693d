package snapshot

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resources are amounts in the scheduler's units: millicores for CPU, and
// whole units for the rest. The methods never change their receiver.
type Resources struct {
	CPU, Memory, Pods int64
	other             map[corev1.ResourceName]int64
}

// ResourcesOf converts a ResourceList.
func ResourcesOf(list corev1.ResourceList) Resources {
	var r Resources
	for name, quantity := range list {
		if name == corev1.ResourceCPU {
			r.CPU = quantity.MilliValue()
		} else {
			r.set(name, quantity.Value())
		}
	}
	return r
}

// Get gives one amount.
func (r Resources) Get(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return r.CPU
	case corev1.ResourceMemory:
		return r.Memory
	case corev1.ResourcePods:
		return r.Pods
	default:
		return r.other[name]
	}
}

// With gives r with one amount changed.
func (r Resources) With(name corev1.ResourceName, amount int64) Resources {
	r.other = maps.Clone(r.other)
	r.set(name, amount)
	return r
}

func (r *Resources) set(name corev1.ResourceName, amount int64) {
	switch name {
	case corev1.ResourceCPU:
		r.CPU = amount
	case corev1.ResourceMemory:
		r.Memory = amount
	case corev1.ResourcePods:
		r.Pods = amount
	default:
		if r.other == nil {
			r.other = map[corev1.ResourceName]int64{}
		}
		r.other[name] = amount
	}
}

// Plus gives the sum.
func (r Resources) Plus(o Resources) Resources { return r.add(o, 1) }

// Minus gives the difference, which may be negative.
func (r Resources) Minus(o Resources) Resources { return r.add(o, -1) }

// Times gives so many of it.
func (r Resources) Times(n int64) Resources { return Resources{}.add(r, n) }

func (r Resources) add(o Resources, sign int64) Resources {
	r.CPU += sign * o.CPU
	r.Memory += sign * o.Memory
	r.Pods += sign * o.Pods
	if len(o.other) > 0 {
		r.other = maps.Clone(r.other)
		for name, amount := range o.other {
			r.set(name, r.other[name]+sign*amount)
		}
	}
	return r
}

// Beyond gives how much of each resource r has more than o, leaving out those that r does not ask for.
func (r Resources) Beyond(o Resources) Resources {
	var excess Resources
	for name, amount := range r.All() {
		if amount > o.Get(name) {
			excess.set(name, amount-o.Get(name))
		}
	}
	return excess
}

// FitsIn reports whether free covers every resource that r asks for.
func (r Resources) FitsIn(free Resources) bool {
	if r.CPU > 0 && r.CPU > free.CPU || r.Memory > 0 && r.Memory > free.Memory || r.Pods > 0 && r.Pods > free.Pods {
		return false
	}
	if r.other == nil {
		return true
	}
	for name, amount := range r.other {
		if amount > 0 && amount > free.other[name] {
			return false
		}
	}
	return true
}

// TimesIn gives how many times r fits into free, up to a bound.
func (r Resources) TimesIn(free Resources, most int) int {
	times := int64(most)
	for name, amount := range r.All() {
		times = min(times, max(0, free.Get(name))/amount)
	}
	return int(times)
}

// Shortfall gives the largest share of one of r's amounts that free lacks.
func (r Resources) Shortfall(free Resources) (worst float64) {
	lacks := func(need, has int64) {
		if need > 0 {
			worst = max(worst, float64(need-has)/float64(need))
		}
	}
	lacks(r.CPU, free.CPU)
	lacks(r.Memory, free.Memory)
	lacks(r.Pods, free.Pods)
	for name, need := range r.other {
		lacks(need, free.other[name])
	}
	return worst
}

// IsZero reports whether r asks for nothing.
func (r Resources) IsZero() bool { return r.FitsIn(Resources{}) }

// All yields the positive amounts in a fixed order.
func (r Resources) All() iter.Seq2[corev1.ResourceName, int64] {
	return func(yield func(corev1.ResourceName, int64) bool) {
		names := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods}
		if len(r.other) > 0 {
			names = append(names, slices.Sorted(maps.Keys(r.other))...)
		}
		for _, name := range names {
			if amount := r.Get(name); amount > 0 && !yield(name, amount) {
				return
			}
		}
	}
}

// List converts back to a ResourceList.
func (r Resources) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range r.All() {
		list[name] = Quantity(name, amount)
	}
	return list
}

// Quantity converts an amount in the scheduler's units.
func Quantity(name corev1.ResourceName, amount int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	case inBytes(name):
		return *resource.NewQuantity(amount, resource.BinarySI)
	default:
		return *resource.NewQuantity(amount, resource.DecimalSI)
	}
}

// Amount words an amount for people: "500m cpu", "64Mi memory", "1 pod slot".
func Amount(name corev1.ResourceName, amount int64) string {
	const mebibyte = 1 << 20
	amount = max(amount, 0)
	switch {
	case name == corev1.ResourceCPU:
		return fmt.Sprintf("%dm cpu", amount)
	case name == corev1.ResourcePods && amount == 1:
		return "1 pod slot"
	case name == corev1.ResourcePods:
		return fmt.Sprintf("%d pod slots", amount)
	case inBytes(name) && amount > mebibyte:
		amount -= amount % mebibyte
	}
	quantity := Quantity(name, amount)
	return quantity.String() + " " + string(name)
}

func inBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage ||
		strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}
