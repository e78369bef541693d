package policy_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect/trim"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// written sets a key in one place of a trimmed cluster, and gives whether the pod may be moved and what is reported.
func written(place string, label bool, key, value string) (optedOut bool, mistakes []string) {
	c := fixture.New()
	c.Nodes("a")
	namespace, web := c.Namespace("default", nil), c.Deployment("web").On("a")
	meta := map[string]*metav1.ObjectMeta{
		"Namespace": &namespace.ObjectMeta, "Deployment": &web.ObjectMeta, "pod template": &web.Spec.Template.ObjectMeta, "pod web-0": &web.Pods[0].ObjectMeta,
	}[place]
	if label {
		metav1.SetMetaDataLabel(meta, key, value)
	} else {
		metav1.SetMetaDataAnnotation(meta, key, value)
	}
	trim.Object(namespace)
	trim.Object(web.Deployment)
	trim.Object(web.Pods[0])
	w := c.Snapshot().Workloads[0]
	asked := policy.New(config.Default()).ForWorkload(w, namespace)
	return asked.OptedOut || policy.OptsOut(w.Pods[0]), slices.Concat(asked.Mistakes, policy.PodMistakes(w))
}

func TestANearMissOfAnOptOutCountsAndIsReported(t *testing.T) {
	for _, key := range []string{
		v1alpha1.AnnotationRepair, "elbowroom.dev/Repair", "Elbowroom.dev/repair", "ELBOWROOM.DEV/REPAIR", "elbowroom.dev/repairs", "elbowroom.dev/repiar",
		"elbowroom.io/repair", "elbowroom/repair", "elbowrom.dev/repair", "elbow-room.dev/repair", "elbowroom.dev.repair",
	} {
		if !regexp.MustCompile(policy.KeyPattern).MatchString(key) {
			t.Errorf("the API server would not ask for a warning about %s", key)
		}
		for _, place := range []string{"Namespace", "Deployment", "pod template", "pod web-0"} {
			for _, label := range []bool{false, true} {
				if key == v1alpha1.AnnotationRepair && !label {
					continue
				}
				optedOut, mistakes := written(place, label, key, "false")
				if !optedOut || len(mistakes) != 1 || !strings.Contains(mistakes[0], key+" on ") || !strings.Contains(mistakes[0], place) || !strings.Contains(mistakes[0], "opt-out") {
					t.Errorf("%s on the %s, label %t: opted out %t, with %q", key, place, label, optedOut, mistakes)
				}
			}
		}
	}
}

func TestWhatIsNoOptOut(t *testing.T) {
	for _, test := range []struct {
		label      bool
		key, value string
		mistakes   int
	}{
		{false, "elbowroom.dev/Repair", "true", 1},
		{true, v1alpha1.AnnotationRepair, "true", 1},
		{true, v1alpha1.AnnotationSpread, "zone", 1},
		{false, "Elbowroom.dev/spread", "zone", 1},
		{false, v1alpha1.AnnotationAllowDowntime, "false", 0},
		{false, "example.com/repair", "false", 0},
		{true, "repair", "false", 0},
		{true, "elbowroom", "false", 0},
	} {
		if optedOut, mistakes := written("Deployment", test.label, test.key, test.value); optedOut || len(mistakes) != test.mistakes {
			t.Errorf("%+v: opted out %t, with %q", test, optedOut, mistakes)
		}
	}
}
