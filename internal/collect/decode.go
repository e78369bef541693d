package collect

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/collect/stream"
)

var decodeOptions = json.JoinOptions(stream.Lenient, json.WithUnmarshalers(json.UnmarshalFunc(decodeQuantity)))

// decode returns a nil kind for an object that no diagnosis reads.
func decode(raw stream.Object) (*kind, object, error) {
	version, err := schema.ParseGroupVersion(raw.APIVersion)
	if err != nil || version.Version == "" {
		return nil, nil, fmt.Errorf("%s has no valid apiVersion", describe(raw))
	}
	k := findKind(version.WithKind(raw.Kind).GroupKind())
	var obj object
	switch {
	case k == poolKind:
		// Its type cannot tell a missing expireAfter from Never, and the CRD has a default.
		pool := &karpv1.NodePool{}
		err = unmarshal(raw.JSON, pool)
		if obj = pool; !bytes.Contains(raw.JSON, []byte(`"expireAfter"`)) {
			pool.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration("720h")
		}
	case k != nil:
		obj = k.empty()
		err = unmarshal(raw.JSON, obj)
	case version.Group == eventsv1.GroupName && raw.Kind == eventKind.Kind:
		var event eventsv1.Event
		err = unmarshal(raw.JSON, &event)
		k, obj = eventKind, coreEvent(&event)
	default:
		return nil, nil, checkUnknown(raw, version.Group)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", describe(raw), err)
	}
	return k, obj, nil
}

// checkUnknown refuses the objects that only seem to be of no interest.
func checkUnknown(raw stream.Object, group string) error {
	if group == "extensions" && findKind(apps.WithKind(raw.Kind).GroupKind()) != nil {
		return fmt.Errorf("%s: Kubernetes no longer serves %s; use apps/v1", describe(raw), raw.APIVersion)
	}
	// A cut within "kind: Deployment" leaves an unknown kind, and no name.
	ours := raw.APIVersion == stream.SnapshotType.APIVersion || slices.ContainsFunc(kinds, func(k *kind) bool { return k.Group == group })
	if ours && identify(raw).Name == "" {
		return noName(raw.Kind)
	}
	return nil
}

func noName(kind string) error {
	return fmt.Errorf("the %.60s has no metadata.name: was it cut off?", kind)
}

// identity is the part of the metadata that names an object in a message.
type identity struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// identify gives as much as can be read, also of a broken object.
func identify(raw stream.Object) identity {
	var obj struct {
		Metadata identity `json:"metadata"`
	}
	_ = json.Unmarshal(raw.JSON, &obj, stream.Lenient)
	return obj.Metadata
}

func describe(raw stream.Object) string {
	id := identify(raw)
	return strings.TrimSpace(raw.Kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/"))
}

// unmarshal words its errors by the field's path, not by Go types.
func unmarshal[T any](data []byte, into T) error {
	err := json.Unmarshal(data, into, decodeOptions)
	wrong, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	path := strings.Join(slices.Collect(wrong.JSONPointer.Tokens()), ".")
	switch {
	case wrong.Err != nil:
		return fmt.Errorf("%s: %w", path, wrong.Err)
	case wrong.GoType != nil && wrong.GoType.Kind() == reflect.String && wrong.JSONKind != '{' && wrong.JSONKind != '[':
		return fmt.Errorf("%s: must be a string; put the value in quotes", path)
	}
	return fmt.Errorf("%s: cannot be %s", path, jsonKindNames[wrong.JSONKind])
}

var jsonKindNames = map[jsontext.Kind]string{
	'"': "a string", '0': "a number", 't': "a boolean", 'f': "a boolean", '{': "a mapping", '[': "a list", 'n': "null",
}

const maxQuantityLength = 64

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

// decodeQuantity refuses amounts such as 1e-999999999, which take hours to round.
func decodeQuantity(data []byte, q *resource.Quantity) error {
	if len(data) > maxQuantityLength || hugeExponent.Match(data) || q.UnmarshalJSON(data) != nil {
		return fmt.Errorf("%.70s is not a quantity such as 500m, 2 or 256Mi", data)
	}
	return nil
}

func coreEvent(e *eventsv1.Event) *corev1.Event {
	converted := &corev1.Event{
		ObjectMeta:          e.ObjectMeta,
		InvolvedObject:      e.Regarding,
		Related:             e.Related,
		Type:                e.Type,
		Reason:              e.Reason,
		Message:             e.Note,
		Source:              e.DeprecatedSource,
		ReportingController: e.ReportingController,
		Count:               e.DeprecatedCount,
		FirstTimestamp:      e.DeprecatedFirstTimestamp,
		LastTimestamp:       e.DeprecatedLastTimestamp,
		EventTime:           e.EventTime,
	}
	if e.Series != nil {
		converted.Series = &corev1.EventSeries{Count: e.Series.Count, LastObservedTime: e.Series.LastObservedTime}
	}
	return converted
}
