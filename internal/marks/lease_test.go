package marks_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/marks"
)

var (
	noon   = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)
	repair = marks.IDOf("repair")
)

// leaseAt gives a lease of 20 minutes that begins so long after noon.
func leaseAt(after time.Duration) marks.Lease {
	return marks.Lease{From: noon.Add(after), Until: noon.Add(after + 20*time.Minute)}
}

// startedAtEleven gives a pod with its owner's do-not-disrupt, if there is one.
func startedAtEleven(own string) *corev1.Pod {
	pod := &corev1.Pod{Status: corev1.PodStatus{StartTime: new(metav1.NewTime(noon.Add(-time.Hour)))}}
	if own != "" {
		marks.Annotate(pod, marks.DoNotDisrupt, own)
	}
	return pod
}

func TestWhatAHoldTellsKarpenter(t *testing.T) {
	for name, test := range map[string]struct {
		pod   *corev1.Pod
		lease marks.Lease
		want  string
	}{
		"it counts from the pod's start":       {startedAtEleven(""), leaseAt(0), "1h20m0s"},
		"a pod that has not started":           {&corev1.Pod{}, leaseAt(0), "20m0s"},
		"a start after the end stays positive": {startedAtEleven(""), leaseAt(-3 * time.Hour), "1s"},
		"no lease":                             {startedAtEleven(""), marks.Lease{}, "true"},
		"no Karpenter":                         {startedAtEleven(""), marks.Lease{NoKarpenter: true}, ""},
		"the owner's true is not cut short":    {startedAtEleven("true"), leaseAt(0), "true"},
		"nor a longer duration":                {startedAtEleven("9h"), leaseAt(0), "9h"},
		"a shorter one is lengthened":          {startedAtEleven("65m"), leaseAt(0), "1h20m0s"},
		"an old Karpenter would ignore it":     {startedAtEleven("9h"), marks.Lease{}, "true"},
	} {
		before := maps.Clone(test.pod.Annotations)
		marks.HoldPod(test.pod, repair, test.lease)
		if got := test.pod.Annotations[marks.DoNotDisrupt]; got != test.want || test.lease.Due(test.pod) {
			t.Errorf("%s: got %q, due: %t; want %q, not due", name, got, test.lease.Due(test.pod), test.want)
		}
		if marks.Release(test.pod); !maps.Equal(test.pod.Annotations, before) {
			t.Errorf("%s: left %v, want %v", name, test.pod.Annotations, before)
		}
	}
}

func TestALeaseIsDueAtHalfTimeOrWhenItsFormChanges(t *testing.T) {
	for name, test := range map[string]struct {
		held, now marks.Lease
		want      bool
	}{
		"before half time":        {leaseAt(0), leaseAt(9 * time.Minute), false},
		"after half time":         {leaseAt(0), leaseAt(11 * time.Minute), true},
		"leases have begun":       {marks.Lease{}, leaseAt(0), true},
		"leases have ended":       {leaseAt(0), marks.Lease{}, true},
		"Karpenter has just come": {marks.Lease{NoKarpenter: true}, marks.Lease{}, true},
	} {
		pod := startedAtEleven("")
		if marks.HoldPod(pod, repair, test.held); test.now.Due(pod) != test.want {
			t.Errorf("%s: due is %t for %v", name, !test.want, pod.Annotations)
		}
	}
}

// Every order of up to four writes, by Elbowroom and by the owner.
func TestTheOwnersMarkIsSeenAndKeptWhateverIsWrittenAroundIt(t *testing.T) {
	type state struct {
		pod *corev1.Pod
		// own is the owner's value, and left is the one that Elbowroom's last write left.
		own, left, told string
	}
	held := func(s *state) bool { return s.pod.Labels[marks.HeldBy] != "" }
	owner := func(value string) func(*state) {
		return func(s *state) {
			// The very value that Elbowroom left cannot be told from Elbowroom's.
			if value != s.left {
				s.own = value
				marks.Annotate(s.pod, marks.DoNotDisrupt, value)
			}
		}
	}
	pin := func(lease marks.Lease, key string) func(*state) {
		return func(s *state) {
			if !held(s) {
				lease.Pin(s.pod, key)
			}
		}
	}
	writes := map[string]func(*state){
		"hold":        func(s *state) { marks.HoldPod(s.pod, repair, marks.Lease{}) },
		"lease":       func(s *state) { marks.HoldPod(s.pod, repair, leaseAt(0)) },
		"renew":       func(s *state) { marks.HoldPod(s.pod, repair, leaseAt(15*time.Minute)) },
		"release":     func(s *state) { marks.Release(s.pod) },
		"pin":         pin(marks.Lease{}, marks.DoNotDisrupt),
		"leased pin":  pin(leaseAt(4*time.Hour), marks.DoNotDisrupt),
		"unpin":       pin(marks.Lease{}, ""),
		"owner: true": owner("true"),
		"owner: 9h":   owner("9h"),
		"owner: 5m":   owner("5m"),
	}
	var explore func(s state, depth int)
	explore = func(s state, depth int) {
		if got := marks.OwnersAnnotation(s.pod, marks.DoNotDisrupt); got != s.own {
			t.Fatalf("after%s the owner's value reads %q, want %q: %v", s.told, got, s.own, s.pod.Annotations)
		}
		freed := s.pod.DeepCopy()
		marks.Release(freed)
		marks.Lease{}.Pin(freed, "")
		if want := startedAtEleven(s.own).Annotations; !maps.Equal(freed.Annotations, want) {
			t.Fatalf("after%s there is left %v, want %v", s.told, freed.Annotations, want)
		}
		for name, write := range writes {
			if depth > 0 {
				next := state{s.pod.DeepCopy(), s.own, s.left, s.told + " [" + name + "]"}
				if write(&next); !strings.HasPrefix(name, "owner") && !maps.Equal(s.pod.Annotations, next.pod.Annotations) {
					next.left = next.pod.Annotations[marks.DoNotDisrupt]
				}
				explore(next, depth-1)
			}
		}
	}
	explore(state{pod: startedAtEleven("")}, 4)
}

func TestAnAnnotationOfAnAutoscalerThatIsNotThereIsTheOwners(t *testing.T) {
	for key, test := range map[string]struct {
		lease marks.Lease
		value string
	}{
		marks.DoNotDisrupt: {marks.Lease{NoKarpenter: true}, "true"},
		marks.SafeToEvict:  {marks.Lease{OnlyKarpenter: true}, "false"},
	} {
		pod := startedAtEleven("")
		marks.HoldPod(pod, repair, test.lease)
		marks.Annotate(pod, key, test.value)
		seen := marks.OwnersAnnotation(pod, key)
		if marks.Release(pod); seen != test.value || !maps.Equal(pod.Annotations, annotations{key: test.value}) {
			t.Errorf("%s read %q, and there is left %v", key, seen, pod.Annotations)
		}
	}
}

func TestMarksFromBeforeLeasesAreRenewedAndReleased(t *testing.T) {
	for name, test := range map[string]struct {
		marked annotations
		own    string
	}{
		"a pin":             {annotations{marks.Pinned: marks.DoNotDisrupt}, ""},
		"a hold":            {annotations{marks.Restore: `{"karpenter.sh/do-not-disrupt":null}`}, ""},
		"a hold over a pin": {annotations{marks.Pinned: marks.DoNotDisrupt, marks.Restore: `{"karpenter.sh/do-not-disrupt":"true"}`}, ""},
		"over the owner's":  {annotations{marks.Restore: `{"karpenter.sh/do-not-disrupt":"true"}`}, "true"},
	} {
		for _, renewed := range []bool{false, true} {
			pod := startedAtEleven("true")
			maps.Copy(pod.Annotations, test.marked)
			if due := leaseAt(0).Due(pod); due != (test.own == "") {
				t.Errorf("%s: due is %t", name, due)
			}
			if renewed {
				marks.HoldPod(pod, repair, leaseAt(0))
			}
			marks.Release(pod)
			if (marks.Lease{}).Pin(pod, ""); !maps.Equal(pod.Annotations, startedAtEleven(test.own).Annotations) {
				t.Errorf("%s, renewed: %t: left %v", name, renewed, pod.Annotations)
			}
		}
	}
}

func TestLettingGoLeavesOnlyTheOwnersMark(t *testing.T) {
	for _, own := range []string{"", "false", "30m", "true"} {
		pod := startedAtEleven(own)
		if marks.HoldPod(pod, repair, leaseAt(0)); marks.Blocks(pod) != (own != "true") {
			t.Errorf("with the owner's %q, the hold blocks: %t", own, marks.Blocks(pod))
		}
		if marks.LetGo(pod); pod.Annotations[marks.DoNotDisrupt] != own || marks.Blocks(pod) {
			t.Errorf("with the owner's %q, it leaves %v", own, pod.Annotations)
		}
		if marks.Release(pod); pod.Annotations[marks.DoNotDisrupt] != own {
			t.Errorf("with the owner's %q, the release leaves %v", own, pod.Annotations)
		}
	}
}
