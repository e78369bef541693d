package fit_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// bound adds the claim "data" on a volume in zone-b, and then changes them.
func bound(change func(*corev1.PersistentVolumeClaim, *corev1.PersistentVolume)) func(*fixture.Cluster) {
	return func(c *fixture.Cluster) { change(c.Claim(corev1.NamespaceDefault, "data", "zone-b")) }
}

// unbound adds the claim "data" of the class "late", which provisions in zone-a once a pod has a node, and then changes them.
func unbound(change func(*corev1.PersistentVolumeClaim, *storagev1.StorageClass)) func(*fixture.Cluster) {
	return func(c *fixture.Cluster) {
		claim, _ := c.Claim(corev1.NamespaceDefault, "data", "zone-b")
		claim.Spec.VolumeName, claim.Spec.StorageClassName, claim.Status.Phase = "", new("late"), corev1.ClaimPending
		class := &storagev1.StorageClass{
			ObjectMeta:        metav1.ObjectMeta{Name: "late"},
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
			AllowedTopologies: []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{
				{Key: corev1.LabelTopologyZone, Values: []string{"zone-a"}},
			}}},
		}
		c.Raw.StorageClasses = append(c.Raw.StorageClasses, class)
		change(claim, class)
	}
}

func TestBoundVolumes(t *testing.T) {
	type (
		claim  = corev1.PersistentVolumeClaim
		volume = corev1.PersistentVolume
	)
	data, plain := options{fixture.Mount("data")}, bound(func(*claim, *volume) {})
	labelled := func(key, zones string) func(*fixture.Cluster) {
		return bound(func(_ *claim, v *volume) { v.Spec.NodeAffinity, v.Labels = nil, map[string]string{key: zones} })
	}
	exclusive := func(namespace string) func(*fixture.Cluster) {
		return func(c *fixture.Cluster) {
			bound(func(k *claim, _ *volume) { k.Spec.AccessModes[0] = corev1.ReadWriteOncePod })(c)
			c.Pod("other", "b1", fixture.Mount("data"), fixture.In(namespace))
		}
	}
	run(t, func(c *fixture.Cluster) { twoZones(c); zoneless(c) }, fit.Volume, []scenario{
		{name: "node affinity", cluster: plain, pod: data, fits: "b1"},
		{
			name:    "two volumes in two zones",
			cluster: func(c *fixture.Cluster) { plain(c); c.Claim(corev1.NamespaceDefault, "logs", "zone-a") },
			pod:     options{fixture.Mount("data"), fixture.Mount("logs")},
		},
		{
			name: "the scheduler ignores a volume's matchFields",
			cluster: bound(func(_ *claim, v *volume) {
				v.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchFields = []corev1.NodeSelectorRequirement{
					{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{"a1"}},
				}
			}),
			pod: data, fits: "b1",
		},
		{name: "a zone label spares nodes with no zone", cluster: labelled(corev1.LabelTopologyZone, "zone-b"), pod: data, fits: "b1 x"},
		{name: "the older zone label", cluster: labelled(corev1.LabelFailureDomainBetaZone, "zone-b"), pod: data, fits: "b1 x"},
		{name: "several zones in one label", cluster: labelled(corev1.LabelTopologyZone, "zone-c__zone-a"), pod: data, fits: "a1 a2 x"},
		{name: "an empty zone label", cluster: labelled(corev1.LabelTopologyZone, ""), pod: data, fits: "a1 a2 b1 x"},
		{name: "a missing claim", cluster: plain, pod: options{fixture.Mount("other")}},
		{name: "a claim in another namespace", cluster: plain, pod: options{fixture.Mount("data"), fixture.In("other")}},
		{name: "a claim being deleted", cluster: bound(func(k *claim, _ *volume) { k.DeletionTimestamp = new(fixture.Ago(0)) }), pod: data},
		{name: "a claim that lost its volume", cluster: bound(func(k *claim, _ *volume) { k.Status.Phase = corev1.ClaimLost }), pod: data},
		{name: "ReadWriteOncePod in use", cluster: exclusive(corev1.NamespaceDefault), pod: data},
		{name: "ReadWriteOncePod with a namesake in use", cluster: exclusive("other"), pod: data, fits: "b1"},
	})
}

func TestVolumesYetToBeProvisioned(t *testing.T) {
	type (
		claim = corev1.PersistentVolumeClaim
		class = storagev1.StorageClass
	)
	data, plain := options{fixture.Mount("data")}, unbound(func(*claim, *class) {})
	ephemeral := options{func(p *corev1.PodTemplateSpec) {
		p.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
			VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("late")}},
		}}}}
	}}
	run(t, twoZones, fit.Volume, []scenario{
		{name: "allowed topologies", cluster: plain, pod: data, fits: "a1 a2"},
		{name: "any topology", cluster: unbound(func(_ *claim, s *class) { s.AllowedTopologies = nil }), pod: data, fits: "a1 a2 b1"},
		{name: "immediate binding", cluster: unbound(func(_ *claim, s *class) { *s.VolumeBindingMode = storagev1.VolumeBindingImmediate }), pod: data},
		{name: "no class", cluster: unbound(func(k *claim, _ *class) { k.Spec.StorageClassName = nil }), pod: data},
		{
			name: "the class in the older annotation",
			cluster: unbound(func(k *claim, _ *class) {
				k.Spec.StorageClassName, k.Annotations = nil, map[string]string{corev1.BetaStorageClassAnnotation: "late"}
			}),
			pod: data, fits: "a1 a2",
		},
		{
			name: "a node has been selected",
			cluster: unbound(func(k *claim, _ *class) {
				k.Annotations = map[string]string{"volume.kubernetes.io/selected-node": "a2"}
			}),
			pod: data, fits: "a2",
		},
		{name: "an ephemeral volume goes by its class", cluster: plain, pod: ephemeral, fits: "a1 a2"},
		{
			name:    "or by its claim, once it has one",
			cluster: func(c *fixture.Cluster) { plain(c); c.Claim(corev1.NamespaceDefault, "web-scratch", "zone-b") },
			pod:     ephemeral, fits: "b1",
		},
	})
}

func TestVolumesThatCannotBeJudged(t *testing.T) {
	for want, setUp := range map[string]func(*fixture.Cluster){
		"the volume of claim data is not among the objects read": bound(func(_ *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) {
			v.Name = "other"
		}),
		"claim data waits to be matched with a local volume": unbound(func(_ *corev1.PersistentVolumeClaim, s *storagev1.StorageClass) {
			s.Provisioner = "kubernetes.io/no-provisioner"
		}),
		"the StorageClass of claim data could not be read": func(c *fixture.Cluster) {
			unbound(func(*corev1.PersistentVolumeClaim, *storagev1.StorageClass) {})(c)
			c.Raw.StorageClasses, c.Raw.Gaps = nil, []snapshot.Gap{{Resource: "storageclasses"}}
		},
	} {
		c := fixture.New()
		setUp(c)
		_, check := checkNew(c, fixture.Mount("data"))
		equal(t, "unmodelled", check.Unmodelled(), want)
		equal(t, "block", check.VolumeBlock(), "")
	}
}
