package differential

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
)

// fate is what happens to a pod on a node after its creation.
type fate string

const (
	running     fate = "running"
	terminating fate = "terminating"
	finished    fate = "finished"
	// shrinking pods still hold more CPU than their spec asks for.
	shrinking fate = "shrinking"
	// relabelled pods no longer have the revision that their matchLabelKeys were resolved with.
	relabelled fate = "relabelled"
)

// resident is a pod that is on a node from the start, whether it fits there or not.
type resident struct {
	*corev1.Pod
	fate fate
}

// scenario is a cluster, and pods to judge against it one at a time.
type scenario struct {
	nodes      []*corev1.Node
	residents  []resident
	candidates []*corev1.Pod
}

func (d dice) scenario() scenario {
	var s scenario
	for _, name := range nodeNames[:d.between(2, len(nodeNames))] {
		s.nodes = append(s.nodes, d.node(name))
	}
	for i := range d.between(len(s.nodes), 4*len(s.nodes)) {
		s.residents = append(s.residents, d.resident(fmt.Sprintf("resident-%d", i), oneOf(d, s.nodes...).Name))
	}
	dropSharedPorts(s.residents)
	for i := range podsPerCluster {
		s.candidates = append(s.candidates, d.candidate(fmt.Sprintf("candidate-%d", i)))
	}
	return s
}

// dropSharedPorts leaves each host port of a node to one resident, as a kubelet would.
// The scheduler keeps ports in a set, and frees a shared one when either holder finishes.
func dropSharedPorts(residents []resident) {
	held := map[string]bool{}
	for _, r := range residents {
		for _, containers := range [][]corev1.Container{r.Spec.InitContainers, r.Spec.Containers} {
			for i := range containers {
				containers[i].Ports = slices.DeleteFunc(containers[i].Ports, func(port corev1.ContainerPort) bool {
					key := fmt.Sprintln(r.Spec.NodeName, cmp.Or(port.HostIP, "0.0.0.0"), cmp.Or(port.Protocol, corev1.ProtocolTCP), port.ContainerPort)
					taken := held[key]
					held[key] = true
					return taken
				})
			}
		}
	}
}

func (d dice) resident(name, node string) resident {
	pod := d.pod(name)
	pod.Spec.NodeName = node
	// Of a resident's rules only required anti-affinity binds others. The rest must be seen not to.
	pod.Spec.Affinity = &corev1.Affinity{PodAffinity: d.podAffinity(10), PodAntiAffinity: d.podAntiAffinity(d.odds(fit.Repelled, 35))}
	if d.chance(d.odds(fit.Volume, 15)) {
		mount(pod, exclusiveClaim)
	}
	for range d.times(d.odds(fit.Attachments, 60)) {
		mount(pod, fmt.Sprintf("claim-%d", d.IntN(pinnedClaims/3)))
	}
	return resident{pod, oneOf(d, running, running, running, running, terminating, terminating, finished, shrinking, relabelled)}
}

func (d dice) candidate(name string) *corev1.Pod {
	pod := d.pod(name)
	pod.Spec.Affinity = &corev1.Affinity{PodAffinity: d.podAffinity(d.odds(fit.Affinity, 70)), PodAntiAffinity: d.podAntiAffinity(d.odds(fit.AntiAffinity, 55))}
	if d.chance(d.odds(fit.NodeAffinity, 55)) {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: d.nodeSelector()}
	}
	if d.chance(d.odds(fit.NodeAffinity, 15)) {
		pod.Spec.NodeSelector = oneOf(d, map[string]string{corev1.LabelTopologyZone: oneOf(d, zones...)}, map[string]string{rackLabel: oneOf(d, racks...)})
	}
	for range d.times(40) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, d.toleration())
	}
	for _, key := range someOf(d, topologyKeys...) {
		if d.chance(d.odds(fit.Spread, 90)) {
			pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, d.spread(key, pod))
		}
	}
	for range d.times(d.odds(fit.Volume, 75)) {
		mount(pod, d.claimName())
	}
	if d.focus == fit.Attachments {
		mount(pod, fmt.Sprintf("claim-%d", d.IntN(pinnedClaims/3)))
	}
	return pod
}

func (d dice) pod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: home, Labels: d.podLabels()}}
	if d.chance(20) {
		pod.Namespace = oneOf(d, namespaces...)
	}
	spec := &pod.Spec
	for i := range d.times(100) {
		spec.Containers = append(spec.Containers, d.container(fmt.Sprintf("main-%d", i)))
	}
	for i := range d.times(25) {
		container := d.container(fmt.Sprintf("init-%d", i))
		if d.chance(50) {
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		spec.InitContainers = append(spec.InitContainers, container)
	}
	d.addPorts(spec)
	if d.chance(10) {
		spec.RuntimeClassName = new(sandbox)
	}
	// A pod's own request may not be less than its containers', which one container's never passes.
	if len(spec.Containers)+len(spec.InitContainers) == 1 && d.chance(30) {
		if _, huge := spec.Containers[0].Resources.Limits[hugePages]; !huge {
			spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: d.quantity("1", "1500m")}}
		}
	}
	return pod
}

// container draws round amounts, so that pods often fill a node exactly.
func (d dice) container(name string) corev1.Container {
	requests, limits := corev1.ResourceList{}, corev1.ResourceList{}
	if d.chance(75) {
		// The API server takes a limit for the request where there is none.
		oneOf(d, requests, requests, limits)[corev1.ResourceCPU] = d.quantity("0", "250m", "250m", "500m", "1")
	}
	if d.chance(40) {
		requests[corev1.ResourceMemory] = d.quantity("256Mi", "512Mi", "1Gi")
		if d.chance(d.odds(fit.Room, 15)) {
			limits[hugePages] = d.quantity("2Mi", "4Mi")
		}
	}
	if d.chance(10) {
		requests[corev1.ResourceEphemeralStorage] = d.quantity("512Mi", "1Gi")
	}
	if d.chance(d.odds(fit.Room, 12)) {
		limits[gpu] = d.quantity("1", "2")
	}
	return corev1.Container{Name: name, Image: "pause", Resources: corev1.ResourceRequirements{Requests: requests, Limits: limits}}
}

func (d dice) addPorts(spec *corev1.PodSpec) {
	if !d.chance(d.odds(fit.HostPort, 85)) {
		return
	}
	container := &spec.Containers[0]
	if len(spec.InitContainers) > 0 && d.chance(60) {
		container = &spec.InitContainers[0]
	}
	spec.HostNetwork = d.chance(15)
	for _, number := range someOf(d, int32(80), 443) {
		port := corev1.ContainerPort{
			ContainerPort: number,
			Protocol:      oneOf(d, "", corev1.ProtocolTCP, corev1.ProtocolUDP),
			HostIP:        oneOf(d, "", "0.0.0.0", "192.0.2.1", "192.0.2.2"),
		}
		// On the host's network the API server fills it in.
		if !spec.HostNetwork && d.chance(90) {
			port.HostPort = number
		}
		container.Ports = append(container.Ports, port)
	}
}

func (d dice) toleration() corev1.Toleration {
	key, effect := oneOf(d, taintKeys...), oneOf(d, "", oneOf(d, taintEffects...))
	return oneOf(d,
		corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect},
		corev1.Toleration{Key: key, Value: oneOf(d, taintValues...), Effect: effect},
		corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: effect},
		corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: effect},
	)
}
