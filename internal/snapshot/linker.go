package snapshot

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
)

// Linker makes one snapshot after another of a cluster that changes little. It reads and sorts only the pods that are new objects,
// so a pod must never be changed in place. The zero value is ready.
type Linker struct {
	known map[*corev1.Pod]*surveyed
	// sorted leaves out those that have finished.
	sorted []*surveyed
	round  int
}

// surveyed is all that linking needs of one version of a pod.
type surveyed struct {
	object   *corev1.Pod
	requests Resources
	node     unique.Handle[string]
	// owner is zero for a pod that is its own workload, or has been detached.
	owner          unique.Handle[ownerKey]
	stamp          uint32
	mirror, inFlux bool
	// round is the last in which the Linker was given it.
	round int
}

func survey(pod *corev1.Pod) *surveyed {
	p := &surveyed{
		object: pod, requests: NewPod(pod, nil).Requests, node: unique.Make(pod.Spec.NodeName), stamp: crc32.ChecksumIEEE([]byte(pod.ResourceVersion)),
		mirror: pod.Annotations[corev1.MirrorPodAnnotationKey] != "", inFlux: pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil,
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != "Node" {
		p.owner = unique.Make(keyOf(pod.Namespace, owner))
	}
	return p
}

func (p *surveyed) sharesOwner(other *surveyed) bool {
	return p.owner == other.owner && p.owner != unique.Handle[ownerKey]{}
}

func surveyAll(pods []*corev1.Pod) []*surveyed {
	return lists.Map(Sorted(lists.Without(pods, IsFinished)), survey)
}

// Link is New.
func (l *Linker) Link(objects Objects, capacity Capacity) *Snapshot {
	if l.round++; l.known == nil {
		l.known = make(map[*corev1.Pod]*surveyed, len(objects.Pods))
	}
	var fresh []*corev1.Pod
	for _, pod := range objects.Pods {
		if p := l.known[pod]; p != nil {
			p.round = l.round
		} else {
			fresh = append(fresh, pod)
		}
	}
	kept := slices.DeleteFunc(l.sorted, func(p *surveyed) bool {
		if p.round != l.round {
			delete(l.known, p.object)
		}
		return p.round != l.round
	})

	l.sorted = make([]*surveyed, 0, len(kept)+len(fresh))
	for _, p := range surveyAll(fresh) {
		before, _ := slices.BinarySearchFunc(kept, p.object, func(other *surveyed, pod *corev1.Pod) int {
			return cmp.Or(strings.Compare(other.object.Namespace, pod.Namespace), strings.Compare(other.object.Name, pod.Name))
		})
		l.known[p.object], l.sorted, kept = p, append(append(l.sorted, kept[:before]...), p), kept[before:]
	}
	l.sorted = append(l.sorted, kept...)
	return link(objects, capacity, l.sorted)
}
