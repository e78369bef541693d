package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	projectName = "elbowroom"
	repairName  = "repair"
	// mostSlips is how many letters may be wrong. Two that are swapped count as two.
	mostSlips = 2
)

// KeyPattern is a regular expression that matches at least the keys for which MeantForElbowroom holds.
const KeyPattern = "(?i)^" + projectName + "|/" + repairName + "$"

// MeantForElbowroom reports whether an annotation is one of Elbowroom's in any letter case, or a near miss of the opt-out.
func MeantForElbowroom(key string) bool {
	return hasPrefixFold(key, annotationPrefix) || resemblesRepair(key)
}

// OptsOut reports whether an object forbids repairs. A near miss does, and so does a value that cannot be read: both may have meant to.
func OptsOut(object metav1.Object) bool {
	return forbids(object.GetAnnotations()) || forbids(object.GetLabels())
}

func forbids(keys map[string]string) bool {
	for key, value := range keys {
		if resemblesRepair(key) && !isOn(value) {
			return true
		}
	}
	return false
}

func isOn(value string) bool {
	on, _ := parseSwitch(value)
	return on
}

// resemblesRepair holds for AnnotationRepair in any case, also with a slip in the project's name or in the rest.
func resemblesRepair(key string) bool {
	near := func(written, meant string) bool {
		return utf8.RuneCountInString(written) <= len(meant)+mostSlips && levenshtein.ComputeDistance(strings.ToLower(written), meant) <= mostSlips
	}
	prefix, name, qualified := strings.Cut(key, "/")
	if hasPrefixFold(key, projectName) {
		if !qualified {
			name = key[strings.LastIndexAny(key, "._-")+1:]
		}
		return near(name, repairName)
	}
	if !strings.EqualFold(name, repairName) {
		return false
	}
	project, _, _ := strings.Cut(prefix, ".")
	return near(project, projectName)
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// nearMisses words the mistakes in an object's keys: annotations written as labels, and slips in the opt-out.
func nearMisses(object metav1.Object, where string) []string {
	var mistakes []string
	note := func(written, key, value, advice string) {
		if resemblesRepair(key) && !isOn(value) {
			advice += "; until then it counts as an opt-out"
		}
		mistakes = append(mistakes, fmt.Sprintf("%s on %s: %s", written, where, advice))
	}
	const asRepair = "write it as the annotation " + v1alpha1.AnnotationRepair
	for key, value := range object.GetAnnotations() {
		if key != v1alpha1.AnnotationRepair && resemblesRepair(key) {
			note(key, key, value, asRepair)
		}
	}
	for key, value := range object.GetLabels() {
		if resemblesRepair(key) {
			note("the label "+key, key, value, asRepair)
		} else if hasPrefixFold(key, annotationPrefix) && slices.Contains(annotationNames, strings.ToLower(key)) {
			note("the label "+key, key, value, "write it as an annotation")
		}
	}
	slices.Sort(mistakes)
	return mistakes
}

// PodMistakes gives the near misses that stand on a workload's pods and did not come from their template.
func PodMistakes(w *snapshot.Workload) []string {
	var mistakes []string
	for _, pod := range w.Pods {
		if !OptsOut(pod) {
			continue
		}
		if template := w.TemplateOf(pod); template != nil && !OptsOut(template) {
			mistakes = append(mistakes, nearMisses(pod, "pod "+pod.Name)...)
		}
	}
	return mistakes
}
