package trim

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/collect/defaults"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// stampedTemplate records the template's digest on its workload, then trims it.
func stampedTemplate(workload *metav1.ObjectMeta, t *corev1.PodTemplateSpec) {
	// The annotation alone proves nothing: it may have been copied into a manifest.
	trimmed := metav1.HasAnnotation(*workload, snapshot.AnnotationTemplateDigest) &&
		!slices.ContainsFunc(t.Spec.Containers, func(c corev1.Container) bool { return c.Image != "" })
	if !trimmed {
		metav1.SetMetaDataAnnotation(workload, snapshot.AnnotationTemplateDigest, digest(t))
	}
	template(t)
}

// digest is the same for two templates if applying one over the other starts no rollout.
// Snapshots hold digests, so a change here needs a new format version.
func digest(t *corev1.PodTemplateSpec) string {
	t = t.DeepCopy()
	// `kubectl rollout restart` sets it, and a later apply leaves it.
	delete(t.Annotations, "kubectl.kubernetes.io/restartedAt")
	defaults.Normalize(&t.Spec)
	hash := sha256.New()
	// JSON leaves out the unset fields that later API versions add; protobuf would not.
	_ = json.NewEncoder(hash).Encode(t) // A template always encodes, and a hash takes every write.
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
