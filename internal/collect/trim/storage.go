package trim

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// volume keeps claims, local storage, and disks that cannot attach twice. Of a disk it keeps
// what the scheduler compares to find two pods that share it.
func volume(v *corev1.Volume) (corev1.Volume, bool) {
	var kept corev1.VolumeSource
	switch {
	case v.PersistentVolumeClaim != nil:
		kept.PersistentVolumeClaim = v.PersistentVolumeClaim
	case v.Ephemeral != nil:
		kept.Ephemeral = v.Ephemeral
		if t := v.Ephemeral.VolumeClaimTemplate; t != nil {
			metadata(t)
			claimSpec(&t.Spec)
		}
	case v.EmptyDir != nil:
		kept.EmptyDir = &corev1.EmptyDirVolumeSource{Medium: v.EmptyDir.Medium}
	case v.HostPath != nil:
		kept.HostPath = &corev1.HostPathVolumeSource{}
	case v.AWSElasticBlockStore != nil:
		kept.AWSElasticBlockStore = &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: v.AWSElasticBlockStore.VolumeID, ReadOnly: v.AWSElasticBlockStore.ReadOnly}
	case v.GCEPersistentDisk != nil:
		kept.GCEPersistentDisk = &corev1.GCEPersistentDiskVolumeSource{PDName: v.GCEPersistentDisk.PDName, ReadOnly: v.GCEPersistentDisk.ReadOnly}
	case v.ISCSI != nil:
		kept.ISCSI = &corev1.ISCSIVolumeSource{IQN: v.ISCSI.IQN, ReadOnly: v.ISCSI.ReadOnly}
	case v.RBD != nil:
		kept.RBD = &corev1.RBDVolumeSource{RBDPool: v.RBD.RBDPool, RBDImage: v.RBD.RBDImage, ReadOnly: v.RBD.ReadOnly}
	case v.AzureDisk != nil:
		kept.AzureDisk = &corev1.AzureDiskVolumeSource{}
	case v.Cinder != nil:
		kept.Cinder = &corev1.CinderVolumeSource{}
	case v.FC != nil:
		kept.FC = &corev1.FCVolumeSource{}
	case v.PortworxVolume != nil:
		kept.PortworxVolume = &corev1.PortworxVolumeSource{}
	case v.VsphereVolume != nil:
		kept.VsphereVolume = &corev1.VsphereVirtualDiskVolumeSource{}
	default:
		return corev1.Volume{}, false
	}
	return corev1.Volume{Name: v.Name, VolumeSource: kept}, true
}

func claim(c *corev1.PersistentVolumeClaim) {
	claimSpec(&c.Spec)
	c.Status = corev1.PersistentVolumeClaimStatus{Phase: c.Status.Phase, AccessModes: c.Status.AccessModes, Capacity: c.Status.Capacity}
}

func claimSpec(s *corev1.PersistentVolumeClaimSpec) {
	*s = corev1.PersistentVolumeClaimSpec{
		AccessModes:      s.AccessModes,
		Selector:         s.Selector,
		Resources:        s.Resources,
		VolumeName:       s.VolumeName,
		StorageClassName: s.StorageClassName,
		VolumeMode:       s.VolumeMode,
	}
}

func persistentVolume(v *corev1.PersistentVolume) {
	old := v.Spec
	v.Spec = corev1.PersistentVolumeSpec{
		Capacity:         old.Capacity,
		AccessModes:      old.AccessModes,
		ClaimRef:         old.ClaimRef,
		StorageClassName: old.StorageClassName,
		VolumeMode:       old.VolumeMode,
		NodeAffinity:     old.NodeAffinity,
	}
	switch {
	case old.CSI != nil:
		v.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: old.CSI.Driver}
	case old.Local != nil:
		v.Spec.Local = &corev1.LocalVolumeSource{}
	case old.HostPath != nil:
		v.Spec.HostPath = &corev1.HostPathVolumeSource{}
	}
	v.Status = corev1.PersistentVolumeStatus{Phase: v.Status.Phase}
}

func storageClass(c *storagev1.StorageClass) {
	*c = storagev1.StorageClass{
		TypeMeta:          c.TypeMeta,
		ObjectMeta:        c.ObjectMeta,
		Provisioner:       c.Provisioner,
		VolumeBindingMode: c.VolumeBindingMode,
		AllowedTopologies: c.AllowedTopologies,
	}
}
