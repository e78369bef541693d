package defaults

import (
	"iter"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// PodSpec sets the scheduling defaults that pods and templates share.
func PodSpec(spec *corev1.PodSpec) {
	orValue(&spec.SchedulerName, corev1.DefaultSchedulerName)
	orValue(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	orPointer(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	for container := range Containers(spec) {
		for i := range container.Ports {
			orValue(&container.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
}

// Pod sets what the API server gives a pod, but not the template that it is made from.
func Pod(spec *corev1.PodSpec) {
	hostNetworkPorts(spec)
	for container := range Containers(spec) {
		orResources(&container.Resources.Requests, container.Resources.Limits)
	}
	if spec.Resources != nil && len(spec.Resources.Limits) > 0 {
		podLevelRequests(spec)
	}
}

func hostNetworkPorts(spec *corev1.PodSpec) {
	if !spec.HostNetwork {
		return
	}
	for container := range Containers(spec) {
		for i := range container.Ports {
			orValue(&container.Ports[i].HostPort, container.Ports[i].ContainerPort)
		}
	}
}

// podLevelRequests takes the containers' sum where they ask for anything, else the pod's limit.
func podLevelRequests(spec *corev1.PodSpec) {
	sum := resourcehelper.AggregateContainerRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	for name := range sum {
		// Huge pages cannot be overcommitted, so their request is always the limit.
		if !resourcehelper.IsSupportedPodLevelResource(name) || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			delete(sum, name)
		}
	}
	orResources(&spec.Resources.Requests, sum)
	orResources(&spec.Resources.Requests, spec.Resources.Limits)
}

// Containers yields the init containers and the ordinary ones.
func Containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				if !yield(&containers[i]) {
					return
				}
			}
		}
	}
}
