package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// attachment is a volume of a CSI driver, named after its PersistentVolume or, until it has one, its claim.
type attachment struct{ driver, volume string }

// attachmentsOf lists each of a pod's volumes that counts against a node's limit once, by driver.
func (s *State) attachmentsOf(pod *snapshot.Pod) (all []attachment) {
	if len(s.Snapshot.CSINodes) == 0 {
		return nil
	}
	for _, volume := range lists.Pointers(pod.Spec.Volumes) {
		name, spec := s.claimOf(pod, volume)
		if spec == nil {
			continue
		}
		if bound := s.Snapshot.Volume(spec.VolumeName); bound != nil {
			if bound.Spec.CSI != nil {
				all = append(all, attachment{bound.Spec.CSI.Driver, bound.Name})
			}
		} else if class := s.Snapshot.StorageClass(ptr.Deref(spec.StorageClassName, "")); class != nil {
			all = append(all, attachment{class.Provisioner, pod.Namespace + "/" + name})
		}
	}
	slices.SortFunc(all, func(a, b attachment) int {
		return cmp.Or(cmp.Compare(a.driver, b.driver), cmp.Compare(a.volume, b.volume))
	})
	return slices.Compact(all)
}

// claimOf gives the claim behind a volume. Its spec is nil where there is none.
func (s *State) claimOf(pod *snapshot.Pod, volume *corev1.Volume) (name string, spec *corev1.PersistentVolumeClaimSpec) {
	switch {
	case volume.PersistentVolumeClaim != nil:
		name = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil:
		name, spec = pod.Name+"-"+volume.Name, &volume.Ephemeral.VolumeClaimTemplate.Spec
	}
	if claim := s.Snapshot.Claim(pod.Namespace, name); claim != nil {
		spec = &claim.Spec
	}
	return name, spec
}

// attachments lets a pod onto a node that is past its limit if all its volumes are there already, as the scheduler does.
func (c *Check) attachments(node *snapshot.Node, r report) bool {
	var present map[attachment]bool
	for i, own := range c.attached {
		limit, limited := c.state.Snapshot.AttachLimit(node.Name, own.driver)
		if !limited || i > 0 && c.attached[i-1].driver == own.driver {
			continue
		}
		if present == nil {
			present = c.state.attachedTo(node)
		}
		need := lists.Count(c.attached, func(a attachment) bool { return a.driver == own.driver && !present[a] })
		for a := range present {
			if a.driver == own.driver {
				limit--
			}
		}
		if need > max(limit, 0) && !r(Obstacle{Rule: Attachments, Detail: own.driver, Need: int64(need), Free: int64(limit)}) {
			return false
		}
	}
	return true
}

func (s *State) attachedTo(node *snapshot.Node) map[attachment]bool {
	present := map[attachment]bool{}
	for _, pod := range s.PodsOn(node) {
		for _, a := range s.attachmentsOf(pod) {
			present[a] = true
		}
	}
	return present
}
