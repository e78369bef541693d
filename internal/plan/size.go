package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// mostOversize is how many times larger an added type may be than both the pod and the nodes in use.
	mostOversize = 4
	// leastSize is that of the smallest machines that are usual as nodes.
	leastSize = 2000
	// bytesPerMillicore is the ratio of a general-purpose type: 4 GiB a vCPU.
	bytesPerMillicore = 4 << 30 / 1000
)

// size puts CPU and memory on one scale, in millicores.
func size(r snapshot.Resources) int64 { return max(r.CPU, r.Memory/bytesPerMillicore) }

func smallest(sizes []int64) int64 {
	if len(sizes) == 0 {
		return 0
	}
	return slices.Min(sizes)
}

// oversized reports whether a node is far larger than a pod needs, and than the usual size of its pool's nodes.
func oversized(node *snapshot.Node, pod *snapshot.Pod, usual int64) bool {
	for name, amount := range pod.Requests.All() {
		// A device may be sold only in a large machine.
		if amount > 0 && !slices.Contains([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage}, name) {
			return false
		}
	}
	// The rounding of the ratio must not make a type of just that multiple too large.
	return size(node.Offer.Capacity)/1000 > mostOversize*((max(size(pod.Requests), usual, leastSize)+999)/1000)
}
