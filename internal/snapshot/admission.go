package snapshot

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// systemPriorities exist in every cluster, read or not.
var systemPriorities = map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

// ContainerLimits lists what a namespace's LimitRanges say of each container.
func (s *Snapshot) ContainerLimits(namespace string) (items []corev1.LimitRangeItem) {
	for _, limits := range s.LimitRanges {
		for _, item := range limits.Spec.Limits {
			if limits.Namespace == namespace && item.Type == corev1.LimitTypeContainer {
				items = append(items, item)
			}
		}
	}
	return items
}

// AddDefaultResources gives a pod's containers the requests and limits that admission would. It changes no list in place.
func (s *Snapshot) AddDefaultResources(namespace string, spec *corev1.PodSpec) {
	orDefaults := func(set, defaults corev1.ResourceList) corev1.ResourceList {
		all := corev1.ResourceList{}
		maps.Copy(all, defaults)
		maps.Copy(all, set)
		return all
	}
	for _, item := range s.ContainerLimits(namespace) {
		for _, containers := range []*[]corev1.Container{&spec.InitContainers, &spec.Containers} {
			*containers = slices.Clone(*containers)
			for i := range *containers {
				resources := &(*containers)[i].Resources
				resources.Requests, resources.Limits = orDefaults(resources.Requests, item.DefaultRequest), orDefaults(resources.Limits, item.Default)
			}
		}
	}
}

// ResolvePriority gives a pod the priority that admission would, and reports false if the class that it names was not read.
func (s *Snapshot) ResolvePriority(spec *corev1.PodSpec) bool {
	name := spec.PriorityClassName
	class := s.PriorityClass(name)
	for _, other := range s.PriorityClasses {
		if name == "" && other.GlobalDefault && (class == nil || other.Value < class.Value) {
			class = other
		}
	}
	switch {
	case class != nil:
		spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class.Name, &class.Value, class.PreemptionPolicy
	case systemPriorities[name] != 0:
		spec.Priority = new(systemPriorities[name])
	case name != "":
		return false
	}
	return true
}

// OutsideLimits says why a namespace's LimitRanges have the API server refuse a pod that has their defaults, or is empty.
func (s *Snapshot) OutsideLimits(namespace string, spec *corev1.PodSpec) string {
	limits := s.ContainerLimits(namespace)
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, item := range limits {
			for _, name := range slices.Sorted(maps.Keys(item.Default)) {
				if request, limit := container.Resources.Requests[name], container.Resources.Limits[name]; request.Cmp(limit) > 0 {
					return fmt.Sprintf("container %s requests %s %s, above the limit of %s that a LimitRange gives it", container.Name, &request, name, &limit)
				}
			}
			for _, name := range slices.Sorted(maps.Keys(item.Min)) {
				if request, least := container.Resources.Requests[name], item.Min[name]; request.Cmp(least) < 0 {
					return fmt.Sprintf("container %s requests %s %s, and a LimitRange demands at least %s", container.Name, &request, name, &least)
				}
			}
			for _, name := range slices.Sorted(maps.Keys(item.Max)) {
				if limit, most := container.Resources.Limits[name], item.Max[name]; limit.Cmp(most) > 0 {
					return fmt.Sprintf("container %s has a limit of %s %s, and a LimitRange allows at most %s", container.Name, &limit, name, &most)
				}
			}
		}
	}
	return ""
}
