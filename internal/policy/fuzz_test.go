package policy_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// FuzzAnnotations demands that a value which is wrong asks for nothing, and that one which is right can be met.
func FuzzAnnotations(f *testing.F) {
	for _, seed := range []string{"", "true", " False,", "25%", "3", "zone, instance-type=2", "example.com/rack=99999999999", "SpotConcentration", "=,=", "node=-1"} {
		f.Add(seed, uint8(7))
	}
	keys := []string{
		v1alpha1.AnnotationSpread, v1alpha1.AnnotationMinOnDemand, v1alpha1.AnnotationRepair, v1alpha1.AnnotationIgnore, v1alpha1.AnnotationAllowDowntime,
	}
	f.Fuzz(func(t *testing.T, value string, replicas uint8) {
		for _, key := range keys {
			w := &snapshot.Workload{Meta: &metav1.ObjectMeta{Annotations: map[string]string{key: value}}}
			asked := policy.Policy{}.ForWorkload(w, &corev1.Namespace{})
			if len(asked.Mistakes) > 0 && (asked.OptedIn || asked.Diverse() || asked.AllowDowntime || len(asked.Ignore) > 0) {
				t.Errorf("%s: %q is a mistake, and gives %+v", key, value, asked)
			}
			if onDemand := asked.MinOnDemand.Of(int(replicas)); onDemand < 0 || onDemand > int(replicas) {
				t.Errorf("%q asks for %d of %d replicas", value, onDemand, replicas)
			}
			for _, spread := range asked.Spread {
				if spread.Key == "" || spread.Domains(3) < 1 {
					t.Errorf("%q gives %+v", value, spread)
				}
			}
		}
	})
}
