package collect

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"

	"github.com/elbowroom/elbowroom/internal/collect/stream"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/words"
)

// checkKind refuses a kind that no API server has, where it is nearly one that a prediction reads.
func checkKind(raw stream.Object) error {
	written := raw.GroupVersionKind()
	custom := strings.Contains(written.Group, ".") && !strings.HasSuffix(written.Group, ".k8s.io")
	otherRelease := strings.Contains(written.Group, ".") && findKind(written.GroupKind()) != nil
	if custom || otherRelease || written.Version == "" || scheme.Scheme.Recognizes(written) {
		return nil
	}
	for _, meant := range append(lists.Map(kinds, func(k *kind) schema.GroupVersionKind { return k.GroupVersionKind }), cronJobKind, scalerKind) {
		slack := 1 + len(meant.Kind)/10
		if len(raw.Kind) <= len(meant.Kind)+slack && levenshtein.ComputeDistance(strings.ToLower(raw.Kind), strings.ToLower(meant.Kind)) <= slack {
			return fmt.Errorf("%s: there is no kind %s in apiVersion %s; write kind: %s and apiVersion: %s", describe(raw), raw.Kind, raw.APIVersion, meant.Kind, meant.GroupVersion())
		}
	}
	return nil
}

// checkFields notes the fields that kubectl would refuse, with the API server's own decoder. It is for an object that has been decoded.
// They are no error, since a later release may have them.
func (m *manifests) checkFields(raw stream.Object) {
	obj, err := scheme.Scheme.New(raw.GroupVersionKind())
	if err != nil {
		return
	}
	unknown, _ := strictjson.UnmarshalStrict(raw.JSON, obj, strictjson.DisallowUnknownFields) // any other fault has been reported
	if len(unknown) > 0 {
		m.read.Misspelt = true
		m.gap(raw, "it has the "+words.List(lists.Map(unknown, error.Error))+", which may be a slip")
	}
}
