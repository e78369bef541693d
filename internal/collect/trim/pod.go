package trim

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/elbowroom/elbowroom/internal/collect/defaults"
)

func pod(p *corev1.Pod) {
	podSpec(&p.Spec)
	old := p.Status
	resizing := func(status *corev1.ContainerStatus) (corev1.ContainerStatus, bool) {
		return corev1.ContainerStatus{Name: status.Name, Resources: status.Resources, AllocatedResources: status.AllocatedResources},
			differsFromSpec(status, &p.Spec)
	}
	p.Status = corev1.PodStatus{
		Phase:                 old.Phase,
		Reason:                old.Reason,
		NominatedNodeName:     old.NominatedNodeName,
		StartTime:             old.StartTime,
		QOSClass:              old.QOSClass,
		Conditions:            keep(old.Conditions, podCondition),
		ContainerStatuses:     keep(old.ContainerStatuses, resizing),
		InitContainerStatuses: keep(old.InitContainerStatuses, resizing),
	}
	if p.Spec.Resources != nil {
		p.Status.Resources, p.Status.AllocatedResources = old.Resources, old.AllocatedResources
	}
}

func podCondition(c *corev1.PodCondition) (corev1.PodCondition, bool) {
	trimmed := corev1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason, LastTransitionTime: c.LastTransitionTime}
	switch c.Type {
	case corev1.PodScheduled:
		trimmed.Message = c.Message
		return trimmed, true
	case corev1.PodReady, corev1.DisruptionTarget, corev1.PodResizePending, corev1.PodResizeInProgress:
		return trimmed, true
	}
	return trimmed, false
}

// differsFromSpec reports whether a container holds other resources than it asks for, as during an in-place resize.
func differsFromSpec(status *corev1.ContainerStatus, spec *corev1.PodSpec) bool {
	for c := range defaults.Containers(spec) {
		if c.Name != status.Name {
			continue
		}
		differs := func(held corev1.ResourceList) bool {
			return !maps.EqualFunc(held, c.Resources.Requests, resource.Quantity.Equal)
		}
		return status.Resources != nil && differs(status.Resources.Requests) ||
			status.AllocatedResources != nil && differs(status.AllocatedResources)
	}
	return false
}

// template also gives t the requests and host ports that its pods will get,
// so that a template can stand for a pod that does not exist yet.
func template(t *corev1.PodTemplateSpec) {
	metadata(t)
	defaults.Pod(&t.Spec)
	podSpec(&t.Spec)
}

func podSpec(s *corev1.PodSpec) {
	*s = corev1.PodSpec{
		InitContainers:                keep(s.InitContainers, container),
		Containers:                    keep(s.Containers, container),
		Volumes:                       keep(s.Volumes, volume),
		Resources:                     s.Resources,
		Overhead:                      s.Overhead,
		ResourceClaims:                s.ResourceClaims,
		RuntimeClassName:              s.RuntimeClassName,
		OS:                            s.OS,
		HostNetwork:                   s.HostNetwork,
		NodeName:                      s.NodeName,
		NodeSelector:                  s.NodeSelector,
		Affinity:                      s.Affinity,
		Tolerations:                   s.Tolerations,
		TopologySpreadConstraints:     s.TopologySpreadConstraints,
		SchedulerName:                 s.SchedulerName,
		SchedulingGates:               s.SchedulingGates,
		SchedulingGroup:               s.SchedulingGroup,
		Priority:                      s.Priority,
		PriorityClassName:             s.PriorityClassName,
		PreemptionPolicy:              s.PreemptionPolicy,
		RestartPolicy:                 s.RestartPolicy,
		ReadinessGates:                s.ReadinessGates,
		ActiveDeadlineSeconds:         s.ActiveDeadlineSeconds,
		TerminationGracePeriodSeconds: s.TerminationGracePeriodSeconds,
	}
}

func container(c *corev1.Container) (corev1.Container, bool) {
	return corev1.Container{
		Name:          c.Name,
		Resources:     c.Resources,
		RestartPolicy: c.RestartPolicy,
		Ports:         keep(c.Ports, func(p *corev1.ContainerPort) (corev1.ContainerPort, bool) { return *p, p.HostPort != 0 }),
	}, true
}
