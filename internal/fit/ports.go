package fit

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const anyAddress = "0.0.0.0"

type hostPort struct {
	address  string
	protocol corev1.Protocol
	number   int32
}

func (p hostPort) clashes(o hostPort) bool {
	return p.number == o.number && p.protocol == o.protocol &&
		(p.address == o.address || p.address == anyAddress || o.address == anyAddress)
}

// hostPorts lists the ports that a pod holds while it runs: its containers' and its sidecars'.
func hostPorts(pod *corev1.Pod) []hostPort {
	var ports []hostPort
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				ports = append(ports, hostPort{cmp.Or(port.HostIP, anyAddress), cmp.Or(port.Protocol, corev1.ProtocolTCP), port.HostPort})
			}
		}
	}
	for i := range pod.Spec.InitContainers {
		if ptr.Deref(pod.Spec.InitContainers[i].RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			add(&pod.Spec.InitContainers[i])
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i])
	}
	return ports
}

func (c *Check) hostPorts(node *snapshot.Node, r report) bool {
	if len(c.ports) == 0 {
		return true
	}
	for _, other := range c.state.PodsOn(node) {
		held := hostPorts(other.Pod)
		for _, port := range c.ports {
			if slices.ContainsFunc(held, port.clashes) &&
				!r(Obstacle{Rule: HostPort, Pod: other, Detail: fmt.Sprintf("%d/%s", port.number, port.protocol)}) {
				return false
			}
		}
	}
	return true
}
