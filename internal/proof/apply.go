package proof

import (
	"encoding/json"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/predict"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// applied gives a patch's target as the API server would store it.
func applied(s *snapshot.Snapshot, w *snapshot.Workload, patch *finding.Patch) (edit predict.Edit, err error) {
	switch patch.Target.Kind {
	case snapshot.KindDeployment:
		edit.Deployment, err = patched(w.Deployment, patch)
	case snapshot.KindStatefulSet:
		edit.StatefulSet, err = patched(w.StatefulSet, patch)
	case snapshot.KindDaemonSet:
		edit.DaemonSet, err = patched(w.DaemonSet, patch)
	default:
		pool := lists.Find(slices.Concat(s.Pools, s.Static), func(pool *snapshot.Pool) bool {
			return pool.Ref.Kind == patch.Target.Kind && pool.Ref.Name == patch.Target.Name
		})
		edit.Pool, err = karpenter.Revised(s, pool, func(before *karpv1.NodePool) (*karpv1.NodePool, error) { return patched(before, patch) })
	}
	return edit, err
}

func patched[T any, P interface {
	*T
	metav1.Object
}](object P, patch *finding.Patch) (P, error) {
	document, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	if patch.Type == finding.StrategicPatch {
		document, err = strategicpatch.StrategicMergePatch(document, patch.Patch, object)
	} else {
		document, err = jsonpatch.MergePatch(document, patch.Patch)
	}
	if err != nil {
		return nil, err
	}
	result := P(new(T))
	err = json.Unmarshal(document, result)
	// Without the digest, the templates themselves are compared.
	delete(result.GetAnnotations(), snapshot.AnnotationTemplateDigest)
	return result, err
}
