package marks

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Wanted is on a pod that is to leave its node once it has a replacement. It holds a Want and its signature.
	Wanted = "elbowroom.dev/wanted"
	// OwnEviction is on the Evictions that Elbowroom sends, which it never holds.
	OwnEviction = "elbowroom.dev/own-eviction"
	// Retiring is a label on the drifted nodes, by which a replacement is kept off them all.
	Retiring = "elbowroom.dev/retiring"
)

// Cause is why a pod is wanted.
type Cause string

const (
	// Drain is an eviction from a node that is cordoned or being removed.
	Drain Cause = "drain"
	// Eviction is one from any other node, as by a descheduler.
	Eviction Cause = "eviction"
	// Drift is a node that Karpenter would replace, but for a disruption budget.
	Drift Cause = "drift"
)

// Want is the first request for a pod to leave.
type Want struct {
	At    time.Time
	Cause Cause
	// Over is set once no eviction waits for it any more.
	Over bool
}

const waiting, over = "waiting", "over"

// Stamp writes the want on a pod. It is signed, since a pod's annotations may be written by someone who may not evict it.
func (w Want) Stamp(pod metav1.Object, secret string) {
	state := waiting
	if w.Over {
		state = over
	}
	Annotate(pod, Wanted, strings.Join([]string{w.At.UTC().Format(time.RFC3339), string(w.Cause), state, w.signature(pod, secret)}, " "))
}

func (w Want) signature(pod metav1.Object, secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	_, _ = fmt.Fprintln(mac, pod.GetUID(), w.At.Unix(), w.Cause, w.Over)
	return hex.EncodeToString(mac.Sum(nil)[:12])
}

// WantOf reads a pod's stamp, whoever wrote it.
func WantOf(pod metav1.Object) (want Want, stamped bool) {
	fields := strings.Fields(pod.GetAnnotations()[Wanted])
	if len(fields) != 4 {
		return want, false
	}
	at, err := time.Parse(time.RFC3339, fields[0])
	return Want{At: at, Cause: Cause(fields[1]), Over: fields[2] != waiting}, err == nil
}

// SignedWantOf reads a stamp that Elbowroom wrote for this very pod.
func SignedWantOf(pod metav1.Object, secret string) (want Want, signed bool) {
	want, stamped := WantOf(pod)
	return want, stamped && secret != "" && hmac.Equal([]byte(strings.Fields(pod.GetAnnotations()[Wanted])[3]), []byte(want.signature(pod, secret)))
}
