package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const annotationPrefix = "elbowroom.dev/"

// WorkloadPolicy is what a workload's annotations, and the defaults behind them, ask for.
type WorkloadPolicy struct {
	Spread        []Spread
	MinOnDemand   Share
	Ignore        []v1alpha1.Reason
	AllowDowntime bool
	// Surge is nil where no annotation says.
	Surge *bool
	// OptedIn and OptedOut are never both set.
	OptedIn, OptedOut bool
	// Mistakes each name an annotation, where it stands, the wrong part and the accepted forms.
	Mistakes []string
}

// Diverse reports whether an annotation or a default asks for some placement.
func (w WorkloadPolicy) Diverse() bool { return len(w.Spread) > 0 || w.MinOnDemand.Amount > 0 }

// UnknownKeys gives a mistake for each spread key that is no label which a node has or could get.
func (w WorkloadPolicy) UnknownKeys(s *snapshot.Snapshot) []string {
	var mistakes []string
	for _, spread := range w.Spread {
		if !s.KnowsKey(spread.Key) {
			mistakes = append(mistakes, fmt.Sprintf("%s: %q is neither a built-in key nor a label of any node: %s", v1alpha1.AnnotationSpread, spread.Key, SpreadForms()))
		}
	}
	return mistakes
}

// BeyondCap gives a mistake for each spread that asks for more domains than so many replicas are allowed.
func (w WorkloadPolicy) BeyondCap(replicas int) []string {
	var mistakes []string
	for _, spread := range w.Spread {
		if allowed := spread.Domains(0); spread.Count > allowed && replicas > allowed {
			mistakes = append(mistakes, fmt.Sprintf("%s: %s=%d counts as %d, which is the configuration's limits.maxDomains",
				v1alpha1.AnnotationSpread, spread.Key.Name(), spread.Count, allowed))
		}
	}
	return mistakes
}

// layer is one place where annotations may stand.
type layer struct {
	name string
	*metav1.ObjectMeta
	// own layers are the workload's, where an opt-out beats a nearer opt-in.
	own bool
}

// ForWorkload reads the annotations of a workload and its namespace.
func (p Policy) ForWorkload(w *snapshot.Workload, namespace *corev1.Namespace) WorkloadPolicy {
	var layers []layer
	if w.Template != nil {
		layers = append(layers, layer{"the pod template", &w.Template.ObjectMeta, true})
	} else if len(w.Pods) > 0 {
		layers = append(layers, layer{"the pods", &metav1.ObjectMeta{Annotations: known(w.Pods[0].Annotations), Labels: w.Pods[0].Labels}, true})
	}
	if w.Meta != nil && w.Kind != snapshot.KindPod {
		layers = append(layers, layer{"the " + w.Kind, w.Meta, true})
	}
	layers = append(layers, layer{"Namespace " + namespace.Name, &namespace.ObjectMeta, false})

	asked := WorkloadPolicy{Spread: slices.Clone(p.defaultSpread)}
	var askedToSpread, final bool
	for _, l := range slices.Backward(layers) {
		for _, key := range slices.Sorted(maps.Keys(l.Annotations)) {
			if !hasPrefixFold(key, annotationPrefix) || key != v1alpha1.AnnotationRepair && resemblesRepair(key) {
				continue
			}
			if err := asked.read(key, l.Annotations[key]); err != nil {
				asked.Mistakes = append(asked.Mistakes, fmt.Sprintf("%s on %s: %v", key, l.name, err))
			}
			askedToSpread = askedToSpread || key == v1alpha1.AnnotationSpread
		}
		asked.Mistakes = append(asked.Mistakes, nearMisses(l, l.name)...)
		if OptsOut(l) {
			asked.OptedOut, final = true, final || l.own
		}
	}
	asked.OptedOut = asked.OptedOut || final
	asked.OptedIn = !asked.OptedOut && (asked.OptedIn || askedToSpread && len(asked.Spread) > 0 || asked.MinOnDemand.Amount > 0)
	for i := range asked.Spread {
		asked.Spread[i].Most = int(p.Limits.MaxDomains)
	}
	return asked
}

// read replaces what a farther layer said. A value that is wrong asks for nothing.
func (w *WorkloadPolicy) read(key, value string) (err error) {
	switch key {
	case v1alpha1.AnnotationSpread:
		w.Spread, err = ParseSpread(value)
	case v1alpha1.AnnotationMinOnDemand:
		w.MinOnDemand, err = parseShare(value)
	case v1alpha1.AnnotationIgnore:
		w.Ignore, err = parseReasons(value)
	case v1alpha1.AnnotationAllowDowntime:
		w.AllowDowntime, err = parseSwitch(value)
	case v1alpha1.AnnotationSurge:
		w.Surge = new(bool)
		*w.Surge, err = parseSwitch(value)
	case v1alpha1.AnnotationRepair:
		w.OptedIn, err = parseSwitch(value)
		w.OptedOut = !w.OptedIn
	case snapshot.AnnotationTemplateDigest, snapshot.AnnotationReplicasUnset, snapshot.AnnotationIgnoresPreferences:
	default:
		err = errors.New("no such annotation: the names are " + strings.Join(annotationNames, ", "))
	}
	return err
}

var annotationNames = []string{
	v1alpha1.AnnotationSpread, v1alpha1.AnnotationMinOnDemand, v1alpha1.AnnotationRepair,
	v1alpha1.AnnotationIgnore, v1alpha1.AnnotationAllowDowntime, v1alpha1.AnnotationSurge,
}

// known leaves out Elbowroom's own marks, which pods carry beside their owners' annotations.
func known(annotations map[string]string) map[string]string {
	kept := maps.Clone(annotations)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !slices.Contains(annotationNames, key) && !resemblesRepair(key) })
	return kept
}
