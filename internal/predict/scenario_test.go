package predict

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// scenario describes a cluster c and a manifest m with the same builders.
type scenario struct {
	name  string
	build func(c, m *fixture.Cluster)
	// want lists every finding as "name Reason severity", but for the advice SinglePointOfFailure.
	want []string
	// says is part of a message or of the evidence.
	says string
}

func run(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			c, m := fixture.New(), fixture.New()
			sc.build(c, m)
			inputs := []snapshot.Objects{c.Objects(), m.Objects()}
			before, p := encode(t, inputs), policy.New(config.Default())
			findings := Findings(c.Snapshot(), snapshot.Manifest{Objects: m.Objects()}, p, unproven)
			text := encode(t, findings)

			var got []string
			for _, f := range findings {
				if f.Reason != v1alpha1.ReasonSinglePointOfFailure {
					got = append(got, fmt.Sprint(f.Subject.Name, " ", f.Reason, " ", f.Severity))
				}
				if steps := encode(t, f.Steps); strings.Contains(steps, "-"+newRevision+"-") {
					t.Errorf("a step names a made-up pod: %s", steps)
				}
			}
			if !slices.Equal(got, sc.want) || !strings.Contains(text, sc.says) {
				t.Errorf("got %q, want %q saying %q:\n%s", got, sc.want, sc.says, text)
			}
			if encode(t, inputs) != before {
				t.Error("the inputs were changed")
			}
			if encode(t, Findings(c.Snapshot(), snapshot.Manifest{Objects: m.Objects()}, p, unproven)) != text {
				t.Error("the same input gave other findings")
			}
		})
	}
}

func encode[T snapshot.Objects | finding.Finding | v1alpha1.Step](t *testing.T, values []T) string {
	t.Helper()
	encoded, err := json.Marshal(values)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

// revised is a manifest's Deployment with a new template.
func revised(m *fixture.Cluster, name string, replicas int32, options ...fixture.Option) *fixture.Deployment {
	return m.Deployment(name, options...).Replicas(replicas).Annotate(snapshot.AnnotationTemplateDigest, "changed")
}

func members(m *fixture.Cluster, name string, replicas int32, options ...fixture.Option) *fixture.StatefulSet {
	set := m.StatefulSet(name, options...)
	set.Spec.Replicas = &replicas
	return set
}

func priorityClass(c *fixture.Cluster, name string, value int32) *schedulingv1.PriorityClass {
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}
	c.Raw.PriorityClasses = append(c.Raw.PriorityClasses, class)
	return class
}

func inClass(name string) fixture.Option {
	return func(t *corev1.PodTemplateSpec) { t.Spec.PriorityClassName = name }
}

// defaultStorage adds a default class whose volumes can only be in one zone.
func defaultStorage(c *fixture.Cluster, mode storagev1.VolumeBindingMode, zone string) {
	c.Raw.StorageClasses = append(c.Raw.StorageClasses, &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "disk", Annotations: map[string]string{annotationDefaultClass: "true"}},
		Provisioner: "disk.example.com", VolumeBindingMode: &mode,
		AllowedTopologies: []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{
			{Key: corev1.LabelTopologyZone, Values: []string{zone}},
		}}},
	})
}

// sizes is a catalogue of spot nodes with so many CPUs.
type sizes []int64

func (s sizes) Offers(snapshot.NodeRequest) (offers []snapshot.Offer) {
	for _, cpus := range s {
		size := snapshot.Resources{CPU: cpus * 1000, Memory: 16 << 30, Pods: 110}
		offers = append(offers, snapshot.Offer{Capacity: size, Allocatable: size, Labels: map[string]string{
			corev1.LabelInstanceTypeStable: fmt.Sprint("cpus-", cpus), corev1.LabelTopologyZone: "zone-a", "karpenter.sh/capacity-type": "spot",
		}})
	}
	return offers
}

func (sizes) Domains(string) ([]string, bool) { return nil, false }

func nodePool(c *fixture.Cluster, cpuLimit string, catalogue sizes) {
	c.Capacity.Pools = append(c.Capacity.Pools, &snapshot.Pool{
		Ref: v1alpha1.Reference{Kind: "NodePool", Name: "default"}, Autoscaler: snapshot.Karpenter, Catalogue: catalogue,
		Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpuLimit)},
	})
}

// unproven stands in for package proof, which builds on this one.
func unproven(_ *diagnose.Cluster, _ *snapshot.Workload, _ *diagnose.Problem, patches []finding.Patch) []finding.Patch {
	return patches
}
