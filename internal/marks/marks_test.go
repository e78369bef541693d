package marks_test

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/marks"
)

type annotations = map[string]string

func TestAHoldGivesBackWhatTheOwnerWrote(t *testing.T) {
	for name, test := range map[string]struct{ before, meanwhile, after annotations }{
		"nothing":                  {},
		"a value from before":      {before: annotations{marks.DoNotDisrupt: "30m"}, after: annotations{marks.DoNotDisrupt: "30m"}},
		"a value set in the hold":  {meanwhile: annotations{marks.DoNotDisrupt: "2h"}, after: annotations{marks.DoNotDisrupt: "2h"}},
		"a value changed in it":    {annotations{marks.DoNotDisrupt: "30m"}, annotations{marks.DoNotDisrupt: "2h"}, annotations{marks.DoNotDisrupt: "2h"}},
		"an annotation of another": {meanwhile: annotations{"note": "kept"}, after: annotations{"note": "kept"}},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: maps.Clone(test.before)}}
		// A second hold, as after a retry, must not record the first one's values as the owner's.
		marks.Hold(pod, marks.IDOf("repair"), marks.PodHolds())
		marks.Hold(pod, marks.IDOf("repair"), marks.PodHolds())
		maps.Copy(pod.Annotations, test.meanwhile)
		if got, want := marks.OwnersAnnotation(pod, marks.DoNotDisrupt), test.after[marks.DoNotDisrupt]; got != want {
			t.Errorf("%s: the owner's value reads %q during the hold, want %q", name, got, want)
		}
		marks.Release(pod)
		if !maps.Equal(pod.Annotations, test.after) || len(pod.Labels) > 0 {
			t.Errorf("%s: left %v and %v, want %v", name, pod.Annotations, pod.Labels, test.after)
		}
	}
}

func TestAPinNeitherHidesNorRemovesWhatTheOwnerWrote(t *testing.T) {
	own := annotations{marks.DoNotDisrupt: "4h"}
	for name, test := range map[string]struct{ before, meanwhile, after annotations }{
		"nothing":                  {},
		"a value from before":      {before: own, after: own},
		"a value set over the pin": {meanwhile: own, after: own},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: maps.Clone(test.before)}}
		marks.Lease{}.Pin(pod, marks.DoNotDisrupt)
		maps.Copy(pod.Annotations, test.meanwhile)
		if got, want := marks.OwnersAnnotation(pod, marks.DoNotDisrupt), test.after[marks.DoNotDisrupt]; got != want || pod.Annotations[marks.DoNotDisrupt] == "" {
			t.Errorf("%s: the owner's value reads %q in %v, want %q", name, got, pod.Annotations, want)
		}
		if (marks.Lease{}).Pin(pod, ""); !maps.Equal(pod.Annotations, test.after) {
			t.Errorf("%s: left %v, want %v", name, pod.Annotations, test.after)
		}
	}
}

func TestOnlyWellFormedIDsAreRepairs(t *testing.T) {
	id := marks.IDOf("repair")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{marks.HeldBy: "any", marks.PlaceholderFor: "", id.AvoidLabel(): "true"}}}
	if got := marks.On(pod); !slices.Equal(got, []marks.ID{id}) {
		t.Errorf("got %q, want only %s", got, id)
	}
}
