package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

const (
	annotationSelectedNode = "volume.kubernetes.io/selected-node"
	noProvisioner          = "kubernetes.io/no-provisioner"
)

// zoneLabels pin an older PersistentVolume, each with the node label that has since replaced it.
var zoneLabels = [][2]string{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

// VolumePin ties a pod to the nodes from which one of its volumes can be reached.
type VolumePin struct {
	Claim string
	// Terms are alternatives.
	Terms []corev1.NodeSelectorTerm

	selector *nodeaffinity.LazyErrorNodeSelector
	summary  string
}

type volumeNeeds struct {
	pins []VolumePin
	// blocked says why no node will do.
	blocked string
	// unknown says what could not be judged.
	unknown string
}

// ClaimNames lists the PersistentVolumeClaims that a pod mounts by name.
func ClaimNames(spec *corev1.PodSpec) []string {
	var names []string
	for i := range spec.Volumes {
		if source := spec.Volumes[i].PersistentVolumeClaim; source != nil {
			names = append(names, source.ClaimName)
		}
	}
	return names
}

// SingleNodeClaims lists those of a pod's claims that are known to attach to one node at a time.
func (s *State) SingleNodeClaims(spec *corev1.PodSpec, namespace string) []string {
	return lists.Filter(ClaimNames(spec), func(name string) bool {
		claim := s.Snapshot.Claim(namespace, name)
		return claim != nil && slices.Equal(claim.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce})
	})
}

// VolumePins lists what ties the pod to some nodes.
func (c *Check) VolumePins() []VolumePin { return c.volumes.pins }

// VolumeBlock says why the pod's volumes keep it off every node, or is empty.
func (c *Check) VolumeBlock() string { return c.volumes.blocked }

func (s *State) volumeNeeds(pod *snapshot.Pod) volumeNeeds {
	var needs volumeNeeds
	for _, name := range ClaimNames(&pod.Spec) {
		claim := s.Snapshot.Claim(pod.Namespace, name)
		switch {
		case claim != nil:
			needs.addClaim(s, pod, claim)
		case s.Snapshot.Unread("persistentvolumeclaims", pod.Namespace) || len(s.Snapshot.Claims) == 0:
			needs.unknown = fmt.Sprintf("its claim %s is not among the objects read", name)
		default:
			needs.blocked = fmt.Sprintf("claim %s does not exist", name)
		}
	}
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil {
			continue
		}
		// A pod that is made up has no UID, and gets a claim of its own.
		if claim := s.Snapshot.Claim(pod.Namespace, pod.Name+"-"+volume.Name); claim != nil && pod.UID != "" {
			needs.addClaim(s, pod, claim)
		} else if class := s.Snapshot.StorageClass(ptr.Deref(volume.Ephemeral.VolumeClaimTemplate.Spec.StorageClassName, "")); class != nil {
			needs.addClass(volume.Name, class)
		}
	}
	return needs
}

func (v *volumeNeeds) addClaim(s *State, pod *snapshot.Pod, claim *corev1.PersistentVolumeClaim) {
	class := s.Snapshot.StorageClass(cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], ptr.Deref(claim.Spec.StorageClassName, "")))
	switch {
	case claim.DeletionTimestamp != nil:
		v.blocked = fmt.Sprintf("claim %s is being deleted", claim.Name)
	case claim.Status.Phase == corev1.ClaimLost:
		v.blocked = fmt.Sprintf("claim %s has lost its volume", claim.Name)
	case claim.Spec.VolumeName != "":
		v.addVolume(claim, s.Snapshot.Volume(claim.Spec.VolumeName))
	case class == nil && s.Snapshot.Unread("storageclasses", ""):
		v.unknown = fmt.Sprintf("the StorageClass of claim %s could not be read", claim.Name)
	case class == nil || ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer:
		v.blocked = fmt.Sprintf("claim %s is not bound to a volume", claim.Name)
	case claim.Annotations[annotationSelectedNode] != "":
		v.pin(claim.Name, []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			in("metadata.name", claim.Annotations[annotationSelectedNode]),
		}}})
	default:
		v.addClass(claim.Name, class)
	}
	if !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
		return
	}
	for other := range s.bound(slices.Values(s.Snapshot.Pods)) {
		if other != pod && other.Namespace == pod.Namespace && slices.Contains(ClaimNames(&other.Spec), claim.Name) {
			v.blocked = fmt.Sprintf("claim %s is ReadWriteOncePod and in use by %s", claim.Name, other.Name)
		}
	}
}

func (v *volumeNeeds) addVolume(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) {
	if volume == nil {
		v.unknown = fmt.Sprintf("the volume of claim %s is not among the objects read", claim.Name)
		return
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		v.pinByLabels(claim.Name, affinity.Required.NodeSelectorTerms)
	}
	for _, keys := range zoneLabels {
		if zones := volume.Labels[keys[0]]; zones != "" {
			v.pin(claim.Name, zoneTerms(keys[0], keys[1], strings.Split(zones, "__")))
		}
	}
}

// pinByLabels leaves out matchFields, as the scheduler does with a volume's node affinity.
func (v *volumeNeeds) pinByLabels(claim string, terms []corev1.NodeSelectorTerm) {
	byLabels := make([]corev1.NodeSelectorTerm, len(terms))
	for i, term := range terms {
		if len(term.MatchExpressions) == 0 && len(term.MatchFields) > 0 {
			return // every node passes this term
		}
		byLabels[i].MatchExpressions = term.MatchExpressions
	}
	v.pin(claim, byLabels)
}

// zoneTerms match a node in one of the zones, or one with no zone labels at all, as the scheduler does.
func zoneTerms(key, successor string, zones []string) []corev1.NodeSelectorTerm {
	absent := func(key string) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist}
	}
	return []corev1.NodeSelectorTerm{
		{MatchExpressions: []corev1.NodeSelectorRequirement{in(key, zones...)}},
		{MatchExpressions: []corev1.NodeSelectorRequirement{absent(key), in(successor, zones...)}},
		{MatchExpressions: lists.Map(zoneLabels, func(keys [2]string) corev1.NodeSelectorRequirement { return absent(keys[0]) })},
	}
}

func (v *volumeNeeds) addClass(claim string, class *storagev1.StorageClass) {
	if class.Provisioner == noProvisioner {
		v.unknown = fmt.Sprintf("claim %s waits to be matched with a local volume", claim)
		return
	}
	var terms []corev1.NodeSelectorTerm
	for _, allowed := range class.AllowedTopologies {
		allows := func(e corev1.TopologySelectorLabelRequirement) corev1.NodeSelectorRequirement {
			return in(e.Key, e.Values...)
		}
		terms = append(terms, corev1.NodeSelectorTerm{MatchExpressions: lists.Map(allowed.MatchLabelExpressions, allows)})
	}
	if terms != nil {
		v.pin(claim, terms)
	}
}

func (v *volumeNeeds) pin(claim string, terms []corev1.NodeSelectorTerm) {
	var places []string
	for _, term := range terms {
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if r.Operator == corev1.NodeSelectorOpIn {
				places = append(places, r.Values...)
			}
		}
	}
	slices.Sort(places)
	where := cmp.Or(words.List(slices.Compact(places)), "another part of the cluster")
	v.pins = append(v.pins, VolumePin{
		Claim:    claim,
		Terms:    terms,
		selector: nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: terms}),
		summary:  fmt.Sprintf("the volume of claim %s is in %s", claim, where),
	})
}

// String says where the volume is.
func (p VolumePin) String() string { return p.summary }

func (v *volumeNeeds) visit(node *snapshot.Node, r report) bool {
	if v.blocked != "" {
		return r(Obstacle{Rule: Volume, Detail: v.blocked})
	}
	for _, pin := range v.pins {
		if matches, _ := pin.selector.Match(node.Node); !matches && !r(Obstacle{Rule: Volume, Detail: pin.summary}) {
			return false
		}
	}
	return true
}

func in(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}
