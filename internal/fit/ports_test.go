package fit_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestHostPorts(t *testing.T) {
	port := func(address string, protocol corev1.Protocol) fixture.Option {
		return func(p *corev1.PodTemplateSpec) {
			p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80, HostIP: address, Protocol: protocol}}
		}
	}
	onInit := func(p *corev1.PodTemplateSpec) {
		p.Spec.InitContainers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
	}
	inside := func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80}}
	}
	held := func(by ...fixture.Option) func(*fixture.Cluster) {
		return func(c *fixture.Cluster) { c.Pod("other", "a", by...) }
	}
	http := fixture.HostPort(80)
	run(t, func(c *fixture.Cluster) { c.Nodes("a", "b") }, fit.HostPort, []scenario{
		{name: "the same port", cluster: held(http), pod: options{http}, fits: "b"},
		{name: "in another namespace", cluster: held(http, fixture.In("other")), pod: options{http}, fits: "b"},
		{name: "another port", cluster: held(http), pod: options{fixture.HostPort(443)}, fits: "a b"},
		{name: "another protocol", cluster: held(http), pod: options{port("", corev1.ProtocolUDP)}, fits: "a b"},
		{name: "no protocol is TCP", cluster: held(http), pod: options{port("", "")}, fits: "b"},
		{name: "the same address", cluster: held(port("192.0.2.1", "")), pod: options{port("192.0.2.1", "")}, fits: "b"},
		{name: "another address", cluster: held(port("192.0.2.1", "")), pod: options{port("192.0.2.2", "")}, fits: "a b"},
		{name: "every address is held", cluster: held(port("0.0.0.0", "")), pod: options{port("192.0.2.1", "")}, fits: "b"},
		{name: "every address is wanted", cluster: held(port("192.0.2.1", "")), pod: options{http}, fits: "b"},
		{name: "only container ports", cluster: held(inside), pod: options{inside}, fits: "a b"},
		{name: "a sidecar holds its port", cluster: held(sidecar("0"), onInit), pod: options{http}, fits: "b"},
		{name: "an init container does not", cluster: held(initContainer("0"), onInit), pod: options{http}, fits: "a b"},
		{name: "a terminating pod does", cluster: func(c *fixture.Cluster) { fixture.Terminate(c.Pod("other", "a", http)) }, pod: options{http}, fits: "b"},
	})
}
