package marks

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestAStampCountsOnlyAsItWasSigned(t *testing.T) {
	want, pod := Want{At: time.Unix(1_800_000_000, 0).UTC(), Cause: Drain, Over: true}, &metav1.ObjectMeta{UID: "a"}
	want.Stamp(pod, "secret")
	written := pod.Annotations[Wanted]
	for name, test := range map[string]struct {
		uid           types.UID
		stamp, secret string
		signed        bool
	}{
		"as written":     {"a", written, "secret", true},
		"copied":         {"b", written, "secret", false},
		"another secret": {"a", written, "guess", false},
		"no secret yet":  {"a", written, "", false},
		"reopened":       {"a", strings.Replace(written, over, waiting, 1), "secret", false},
		"postponed":      {"a", strings.Replace(written, "2027", "2028", 1), "secret", false},
		"garbled":        {"a", "yes please", "secret", false},
	} {
		got, signed := SignedWantOf(&metav1.ObjectMeta{UID: test.uid, Annotations: map[string]string{Wanted: test.stamp}}, test.secret)
		if signed != test.signed || signed && got != want {
			t.Errorf("%s: got %v, %t", name, got, signed)
		}
	}
}
