package defaults

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Normalize sets all of a template's defaults, also those that no diagnosis
// reads, so that a manifest's template equals the one stored from it.
func Normalize(spec *corev1.PodSpec) {
	PodSpec(spec)
	hostNetworkPorts(spec) // Servers before 1.28 stored these in templates too.
	orValue(&spec.DNSPolicy, corev1.DNSClusterFirst)
	orPointer(&spec.SecurityContext, corev1.PodSecurityContext{})
	orValue(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	quantities(spec.Overhead)
	if spec.Resources != nil {
		quantities(spec.Resources.Requests, spec.Resources.Limits)
	}
	for c := range Containers(spec) {
		container(c)
	}
	for i := range spec.Volumes {
		volume(&spec.Volumes[i].VolumeSource)
		disk(&spec.Volumes[i].VolumeSource)
	}
}

// quantities rounds as the server does, and spells 1Gi and 1073741824 alike.
func quantities(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, amount := range list {
			list[name] = *resource.NewMilliQuantity(amount.MilliValue(), resource.DecimalSI)
		}
	}
}

func container(c *corev1.Container) {
	orValue(&c.ImagePullPolicy, pullPolicy(c.Image))
	orValue(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	orValue(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	quantities(c.Resources.Requests, c.Resources.Limits)
	for _, env := range c.Env {
		if from := env.ValueFrom; from != nil {
			fieldRef(from.FieldRef)
			if from.FileKeyRef != nil {
				orPointer(&from.FileKeyRef.Optional, false)
			}
		}
	}
	for _, p := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		if p != nil {
			probe(p)
		}
	}
	if c.Lifecycle != nil {
		for _, hook := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				httpGet(hook.HTTPGet)
			}
		}
	}
}

func pullPolicy(image string) corev1.PullPolicy {
	name, _, pinned := strings.Cut(image, "@")
	// A colon before the last slash belongs to the registry's port.
	_, tag, tagged := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
	if tag == "latest" || !tagged && !pinned {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func probe(p *corev1.Probe) {
	orValue(&p.TimeoutSeconds, 1)
	orValue(&p.PeriodSeconds, 10)
	orValue(&p.SuccessThreshold, 1)
	orValue(&p.FailureThreshold, 3)
	httpGet(p.HTTPGet)
	if p.GRPC != nil {
		orPointer(&p.GRPC.Service, "")
	}
}

func httpGet(get *corev1.HTTPGetAction) {
	if get != nil {
		orValue(&get.Path, "/")
		orValue(&get.Scheme, corev1.URISchemeHTTP)
	}
}

func fieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		orValue(&ref.APIVersion, "v1")
	}
}

func downwardAPI(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		fieldRef(file.FieldRef)
	}
}

func volume(v *corev1.VolumeSource) {
	switch {
	case *v == corev1.VolumeSource{}:
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case v.Secret != nil:
		orPointer(&v.Secret.DefaultMode, corev1.SecretVolumeSourceDefaultMode)
	case v.ConfigMap != nil:
		orPointer(&v.ConfigMap.DefaultMode, corev1.ConfigMapVolumeSourceDefaultMode)
	case v.DownwardAPI != nil:
		orPointer(&v.DownwardAPI.DefaultMode, corev1.DownwardAPIVolumeSourceDefaultMode)
		downwardAPI(v.DownwardAPI.Items)
	case v.Projected != nil:
		orPointer(&v.Projected.DefaultMode, corev1.ProjectedVolumeSourceDefaultMode)
		for _, source := range v.Projected.Sources {
			if source.DownwardAPI != nil {
				downwardAPI(source.DownwardAPI.Items)
			}
			if source.ServiceAccountToken != nil {
				orPointer(&source.ServiceAccountToken.ExpirationSeconds, 3600)
			}
		}
	case v.HostPath != nil:
		orPointer(&v.HostPath.Type, corev1.HostPathUnset)
	case v.Image != nil:
		orValue(&v.Image.PullPolicy, pullPolicy(v.Image.Reference))
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		claim := &v.Ephemeral.VolumeClaimTemplate.Spec
		orPointer(&claim.VolumeMode, corev1.PersistentVolumeFilesystem)
		quantities(claim.Resources.Requests, claim.Resources.Limits)
	}
}

func disk(v *corev1.VolumeSource) {
	switch {
	case v.ISCSI != nil:
		orValue(&v.ISCSI.ISCSIInterface, "default")
	case v.RBD != nil:
		orValue(&v.RBD.RBDPool, "rbd")
		orValue(&v.RBD.RadosUser, "admin")
		orValue(&v.RBD.Keyring, "/etc/ceph/keyring")
	case v.AzureDisk != nil:
		orPointer(&v.AzureDisk.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		orPointer(&v.AzureDisk.Kind, corev1.AzureSharedBlobDisk)
		orPointer(&v.AzureDisk.FSType, "ext4")
		orPointer(&v.AzureDisk.ReadOnly, false)
	}
}
