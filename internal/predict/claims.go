package predict

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const annotationDefaultClass = "storageclass.kubernetes.io/is-default-class"

// applyClaims adds the manifest's claims and those of its StatefulSets' members.
func (c *change) applyClaims(o *snapshot.Objects, claims []*corev1.PersistentVolumeClaim) {
	claims = slices.Clone(claims)
	for _, set := range o.StatefulSets {
		if !c.named[refOf(snapshot.KindStatefulSet, set)] {
			continue
		}
		for _, member := range memberNames(set) {
			for _, template := range set.Spec.VolumeClaimTemplates {
				template.Namespace, template.Name = set.Namespace, template.Name+"-"+member
				claims = append(claims, &template)
			}
		}
	}
	o.Volumes = slices.Clip(o.Volumes)
	o.Claims = snapshot.LayOver(o.Claims, claims, func(old, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
		if old != nil {
			return old
		}
		return c.provision(o, claim.DeepCopy())
	})
}

// provision binds a new claim that would be bound before its pod is scheduled. Where its volume would be is not known.
func (c *change) provision(o *snapshot.Objects, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	class := classOf(claim, o.StorageClasses)
	if class != nil {
		claim.Spec.StorageClassName = &class.Name
	}
	waits := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	// With no class at all to be seen, they may just not have been saved.
	hopeless := class == nil && len(c.live.StorageClasses) > 0 && !slices.ContainsFunc(o.Volumes, func(v *corev1.PersistentVolume) bool {
		return v.Spec.StorageClassName == ptr.Deref(claim.Spec.StorageClassName, "")
	})
	if claim.Spec.VolumeName == "" && !waits && !hopeless {
		claim.Spec.VolumeName, claim.Status.Phase = newRevision+"-"+claim.Namespace+"-"+claim.Name, corev1.ClaimBound
		o.Volumes = append(o.Volumes, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}})
	}
	return claim
}

func classOf(claim *corev1.PersistentVolumeClaim, classes []*storagev1.StorageClass) *storagev1.StorageClass {
	name := claim.Spec.StorageClassName
	return lists.Find(snapshot.Sorted(classes), func(class *storagev1.StorageClass) bool {
		return name == nil && class.Annotations[annotationDefaultClass] == "true" || name != nil && *name == class.Name
	})
}
