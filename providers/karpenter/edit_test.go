package karpenter_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/collect/trim"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

type requirement = karpv1.NodeSelectorRequirementWithMinValues

func in(key string, values ...string) requirement {
	return requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func poolOf(requirements ...requirement) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	pool.Spec.Template.Spec.Requirements = requirements
	return pool
}

var underHelm = map[string]string{"app.kubernetes.io/managed-by": "Helm"}

func cpus(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func TestDriftIsPredicted(t *testing.T) {
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{
		Name: "running", Labels: map[string]string{karpv1.NodePoolLabelKey: "default", corev1.LabelInstanceTypeStable: "c5.large"},
	}}
	for name, test := range map[string]struct {
		change func(*karpv1.NodePool)
		drifts bool
	}{
		"adding a type":           {func(p *karpv1.NodePool) { _ = karpenter.AddTypes(p, []string{"r5.large"}) }, false},
		"raising a limit":         {func(p *karpv1.NodePool) { p.Spec.Limits = karpv1.Limits(cpus("8")) }, false},
		"taking out a used type":  {func(p *karpv1.NodePool) { karpenter.RemoveType(p, "c5.large") }, true},
		"a label on the template": {func(p *karpv1.NodePool) { p.Spec.Template.Labels = map[string]string{"a": "b"} }, true},
	} {
		before := poolOf(in(corev1.LabelInstanceTypeStable, "m5.large"))
		if err := karpenter.AddTypes(before, []string{"c5.large"}); err != nil {
			t.Fatal(err)
		}
		after := before.DeepCopy()
		test.change(after)
		if err := karpenter.PredictDrift(before, after, []*karpv1.NodeClaim{claim}); (err != nil) != test.drifts {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyWhatWasAddedIsTakenBack(t *testing.T) {
	pool := poolOf(in(corev1.LabelInstanceTypeStable, "m5.large", "r5.large"))
	pool.Spec.Limits = karpv1.Limits(cpus("4"))
	before := pool.DeepCopy()
	err := errors.Join(karpenter.AddTypes(pool, []string{"r5.large", "c5.large"}), karpenter.RaiseLimits(pool, cpus("6"), 100), karpenter.RaiseLimits(pool, cpus("8"), 100))
	if err != nil {
		t.Fatal(err)
	}
	lowered, adopted := pool.DeepCopy(), pool.DeepCopy()

	karpenter.RemoveType(pool, "r5.large")
	karpenter.RemoveType(pool, "c5.large")
	karpenter.RestoreLimits(pool)
	if !equality.Semantic.DeepEqual(pool, before) {
		t.Errorf("the pool was %+v and is %+v", before, pool)
	}

	lowered.Spec.Limits = karpv1.Limits(cpus("2"))
	if karpenter.RaiseLimits(lowered, cpus("8"), 100) == nil {
		t.Error("a limit that its owner set to 2 was raised to 8")
	}
	karpenter.RestoreLimits(lowered)
	if got := lowered.Spec.Limits[corev1.ResourceCPU]; got.Value() != 2 {
		t.Errorf("a limit that its owner set to 2 is %s", &got)
	}

	adopted.Labels = underHelm
	if len(karpenter.AddedTypes(adopted)) > 0 || karpenter.HasRaisedLimits(adopted) {
		t.Error("a pool that Helm has adopted would be changed back")
	}
}

func TestACompanionKeepsAllButTheChoiceOfTypes(t *testing.T) {
	excluded := requirement{Key: "karpenter.k8s.aws/instance-size", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"metal"}}
	source := poolOf(in("karpenter.k8s.aws/instance-family", "m5"), in(corev1.LabelArchStable, "amd64"), excluded)
	source.Name, source.Labels = strings.Repeat("a", 63), underHelm
	companion := karpenter.NewCompanion(source, []string{"c5.large"}, cpus("20"))

	want := []requirement{in(corev1.LabelArchStable, "amd64"), excluded, in(corev1.LabelInstanceTypeStable, "c5.large")}
	if got := companion.Spec.Template.Spec.Requirements; !slices.EqualFunc(got, want, func(a, b requirement) bool { return equality.Semantic.DeepEqual(a, b) }) {
		t.Errorf("got %v, want %v", got, want)
	}
	if len(companion.Name) > 63 || karpenter.SourceOf(companion) != source.Name || karpenter.ManagedBy(companion) != "" {
		t.Errorf("the companion is %+v", companion.ObjectMeta)
	}
	companion.Name = "copied"
	if karpenter.SourceOf(companion) != "" {
		t.Error("a user's copy of a companion is taken for Elbowroom's own")
	}
}

func TestACompanionLaunchesNothingWhileItsSourceIsGoneOrItIsRetired(t *testing.T) {
	source := poolOf()
	for name, stop := range map[string]func(*karpv1.NodePool){
		"no source":   func(p *karpv1.NodePool) { karpenter.Follow(p, nil) },
		"retired":     karpenter.Retire,
		"handed back": func(p *karpv1.NodePool) { karpenter.Retire(p); karpenter.DriftAll(p) },
	} {
		companion := karpenter.NewCompanion(source, []string{"c5.large"}, cpus("20"))
		before, pair := companion.DeepCopy(), karpenter.Pair{Companion: companion, Source: source}
		if pair.Lags("", noon) || !(karpenter.Pair{Companion: companion}).Lags("", noon) {
			t.Errorf("%s: only a companion without its source has to change", name)
		}
		stop(companion)
		stop(companion)
		if limit, limited := companion.Spec.Limits[corev1.ResourceCPU]; !limited || !limit.IsZero() || !pair.Lags("", noon) {
			t.Errorf("%s: its limits are %v", name, companion.Spec.Limits)
		}
		if karpenter.Follow(companion, source); !equality.Semantic.DeepEqual(companion, before) {
			t.Errorf("%s: revived it is %+v, and was %+v", name, companion, before)
		}
	}
}

func TestACompanionHasWhatItsSourcesLimitsLeave(t *testing.T) {
	// As the last release left one whose source was gone.
	companion := karpenter.NewCompanion(poolOf(), []string{"c5.xlarge"}, nil)
	delete(companion.Annotations, "elbowroom.dev/own-limits")
	companion.Annotations["elbowroom.dev/frozen-cpu-limit"], companion.Spec.Limits = "40", karpv1.Limits(cpus("0"))
	for _, test := range []struct{ limit, used, want string }{{"16", "4", "12"}, {"16", "14", "2"}, {"8", "14", "0"}, {"1000", "14", "40"}} {
		source := poolOf()
		source.Spec.Limits, source.Status.Resources = karpv1.Limits(cpus(test.limit)), cpus(test.used)
		source.Spec.Limits[corev1.ResourceMemory] = resource.MustParse("64Gi")
		karpenter.Follow(companion, source)
		if got := corev1.ResourceList(companion.Spec.Limits); got.Cpu().String() != test.want || got.Memory().String() != "64Gi" {
			t.Errorf("%+v: got %s CPUs and %s", test, got.Cpu(), got.Memory())
		}
	}
	if karpenter.Follow(companion, poolOf()); !equality.Semantic.DeepEqual(corev1.ResourceList(companion.Spec.Limits), cpus("40")) {
		t.Errorf("beside a source with no limits it has %v", companion.Spec.Limits)
	}
}

func TestWhyAPoolIsNotEdited(t *testing.T) {
	type pool = karpv1.NodePool
	annotate := func(key, value string) func(*pool) { return func(p *pool) { p.Annotations[key] = value } }
	for name, test := range map[string]struct {
		change func(*pool)
		want   string
	}{
		"nothing":             {func(*pool) {}, ""},
		"any of Argo CD's":    {annotate("argocd.argoproj.io/sync-wave", "1"), "which Argo CD owns"},
		"any of Flux's":       {annotate("kustomize.toolkit.fluxcd.io/prune", "disabled"), "which Flux owns"},
		"the cloud's":         {annotate("addonmanager.kubernetes.io/mode", "Reconcile"), "which the cloud owns"},
		"the mark":            {annotate("elbowroom.dev/edit", "false"), "which is marked elbowroom.dev/edit"},
		"in another case":     {annotate("Elbowroom.dev/Edit", "False"), "which is marked Elbowroom.dev/Edit"},
		"with another word":   {annotate("elbowroom.dev/edit", "no"), "which is marked elbowroom.dev/edit"},
		"as a label":          {func(p *pool) { p.Labels = map[string]string{"elbowroom.dev/edit": "false"} }, "which is marked elbowroom.dev/edit"},
		"on the template":     {func(p *pool) { p.Spec.Template.Annotations = map[string]string{"elbowroom.dev/edit": "false"} }, "which is marked elbowroom.dev/edit"},
		"its opposite":        {annotate("elbowroom.dev/edit", "true"), ""},
		"a type taken out":    {func(p *pool) { p.Spec.Template.Spec.Requirements[0].Values = []string{"m5.large"} }, "whose last edit was reverted"},
		"a limit put back":    {func(p *pool) { p.Spec.Limits = karpv1.Limits(cpus("4")) }, "whose last edit was reverted"},
		"a limit set anew":    {func(p *pool) { p.Spec.Limits = karpv1.Limits(cpus("50")) }, ""},
		"Elbowroom's undoing": {func(p *pool) { karpenter.RemoveType(p, "c5.large"); karpenter.RestoreLimits(p) }, ""},
	} {
		p := poolOf(in(corev1.LabelInstanceTypeStable, "m5.large"))
		p.Spec.Limits = karpv1.Limits(cpus("4"))
		if err := errors.Join(karpenter.AddTypes(p, []string{"c5.large"}), karpenter.RaiseLimits(p, cpus("6"), 100)); err != nil {
			t.Fatal(err)
		}
		test.change(p)
		trimmed := p.DeepCopy()
		trim.Object(trimmed)
		if live, planned := karpenter.NotEdited(p), karpenter.NotEdited(trimmed); live != test.want || planned != test.want {
			t.Errorf("%s: a write gets %q and a plan %q, want %q", name, live, planned, test.want)
		}
		if karpenter.Reverted(p) {
			if karpenter.NoteRevert(p, noon); karpenter.Reverted(p) || karpenter.NotEdited(p) != test.want {
				t.Errorf("%s: once noted, its annotations are %v", name, p.Annotations)
			}
		}
	}
}
