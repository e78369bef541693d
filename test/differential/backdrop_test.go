package differential

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	home      = "home"
	teamLabel = "team"
	driver    = "example.com"
	// sandbox is a RuntimeClass with overhead.
	sandbox = "sandbox"

	// pinnedClaims are named claim-0, claim-1 and so on.
	pinnedClaims   = 30
	exclusiveClaim = "exclusive"
	unboundClaim   = "unbound"
	deletedClaim   = "deleted"
	lostClaim      = "lost"
	missingClaim   = "missing"
)

var namespaces = []string{home, "near", "far"}

// backdrop gives the objects that all scenarios share, in the order of their creation.
// The sentinel's come last of each kind: a scheduler that has seen them has seen all.
func backdrop() []client.Object {
	objects := []client.Object{&nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: sandbox},
		Handler:    sandbox,
		Overhead:   &nodev1.Overhead{PodFixed: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m")}},
	}}
	// These have no sentinel, and come long before those that do.
	for i, name := range nodeNames[1:] {
		objects = append(objects, &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{
			{Name: driver, NodeID: name, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1 + i%3))}},
		}}})
	}
	d := newDice(0)
	for i, name := range namespaces {
		objects = append(objects, namespace(name, []string{"red", "red", "blue"}[i]))
		for n := range pinnedClaims {
			claim, volume := boundClaim(name, fmt.Sprintf("claim-%d", n), corev1.ReadWriteOnce)
			d.pin(volume)
			objects = append(objects, volume, claim)
		}
		objects = append(objects, oddClaims(name)...)
	}
	claim, volume := boundClaim(sentinel, sentinel, corev1.ReadWriteOnce)
	return append(objects, namespace(sentinel, sentinel), volume, claim)
}

func namespace(name, team string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{teamLabel: team}}}
}

func oddClaims(namespace string) []client.Object {
	exclusive, exclusiveVolume := boundClaim(namespace, exclusiveClaim, corev1.ReadWriteOncePod)
	deleted, deletedVolume := boundClaim(namespace, deletedClaim, corev1.ReadWriteOnce)
	deleted.Finalizers = []string{"kubernetes.io/pvc-protection"}
	lost, _ := boundClaim(namespace, lostClaim, corev1.ReadWriteOnce)
	unbound, _ := boundClaim(namespace, unboundClaim, corev1.ReadWriteOnce)
	unbound.Annotations, unbound.Spec.VolumeName = nil, ""
	return []client.Object{exclusiveVolume, exclusive, deletedVolume, deleted, lost, unbound}
}

func boundClaim(namespace, name string, mode corev1.PersistentVolumeAccessMode) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{mode}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: namespace + "-" + name},
		Spec: corev1.PersistentVolumeSpec{Capacity: size, AccessModes: modes, PersistentVolumeSource: corev1.PersistentVolumeSource{
			CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: namespace + "-" + name},
		}},
	}
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, VolumeName: volume.Name,
		},
	}, volume
}

// pin ties a volume to some nodes, by node affinity, by the older labels or by both.
func (d dice) pin(volume *corev1.PersistentVolume) {
	if d.chance(55) {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: d.nodeSelector()}
		if d.chance(85) {
			return
		}
	}
	several := strings.Join(someOf(d, zones...), "__")
	volume.Labels = oneOf(d,
		map[string]string{corev1.LabelTopologyZone: several},
		map[string]string{corev1.LabelFailureDomainBetaZone: several},
		map[string]string{corev1.LabelTopologyZone: several, corev1.LabelFailureDomainBetaRegion: "north"},
		map[string]string{corev1.LabelTopologyZone: "", corev1.LabelTopologyRegion: "south"},
	)
}

func (d dice) claimName() string {
	if d.chance(25) {
		return oneOf(d, exclusiveClaim, exclusiveClaim, exclusiveClaim, unboundClaim, deletedClaim, lostClaim, missingClaim)
	}
	return fmt.Sprintf("claim-%d", d.IntN(pinnedClaims))
}

func mount(pod *corev1.Pod, claim string) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
		Name:         fmt.Sprintf("volume-%d", len(pod.Spec.Volumes)),
		VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}},
	})
}
