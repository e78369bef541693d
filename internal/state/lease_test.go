package state

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/policy"
)

func TestLeasesRestOnRecentEvidenceOrOnTheSetting(t *testing.T) {
	for name, test := range map[string]struct {
		setting        v1alpha1.Leases
		reason         string
		ago            time.Duration
		leased, probed bool
	}{
		"another event":          {v1alpha1.LeasesAuto, "Nominated", 0, false, true},
		"a duration that holds":  {v1alpha1.LeasesAuto, "DoNotDisruptUntil", 0, true, false},
		"one that has run out":   {v1alpha1.LeasesAuto, "DoNotDisruptGracePeriodElapsed", 0, true, false},
		"evidence that is aging": {v1alpha1.LeasesAuto, "DoNotDisruptUntil", 40 * time.Minute, true, true},
		"evidence that is stale": {v1alpha1.LeasesAuto, "DoNotDisruptUntil", 2 * time.Hour, false, true},
		"always":                 {v1alpha1.LeasesAlways, "Nominated", 0, true, false},
		"never":                  {v1alpha1.LeasesNever, "DoNotDisruptUntil", 0, false, false},
	} {
		p := policy.New(config.Default())
		p.KarpenterLeases = test.setting
		v := Cluster{Policy: p, Clock: clock.RealClock{}}
		inventory := &collect.Inventory{NodePools: []*karpv1.NodePool{{}}}
		inventory.Events = []*corev1.Event{{Reason: test.reason, LastTimestamp: metav1.NewTime(time.Now().Add(-test.ago))}}
		v.noteAutoscalers(inventory)
		// Events expire.
		v.noteAutoscalers(&collect.Inventory{NodePools: inventory.NodePools})
		move, pin := v.MoveLease(), v.PinLease()
		if move.Until.IsZero() == test.leased || pin.Until.IsZero() == test.leased || v.WantsEvidence() != test.probed {
			t.Errorf("%s: got %+v and %+v; wants evidence: %t", name, move, pin, v.WantsEvidence())
		}
		if test.leased && move.Until.Sub(move.From)/2 < p.Limits.MoveTimeout.Duration+p.CanaryTime() {
			t.Errorf("%s: %+v could lapse within a step", name, move)
		}
	}
}

func TestAHoldLeavesOutOnlyAnAutoscalerThatIsNotThere(t *testing.T) {
	pools := []*karpv1.NodePool{{}}
	for name, test := range map[string]struct {
		inventory                  collect.Inventory
		noKarpenter, onlyKarpenter bool
	}{
		"neither":                  {collect.Inventory{}, true, false},
		"Karpenter":                {collect.Inventory{NodePools: pools}, false, true},
		"only its claims are left": {collect.Inventory{NodeClaims: []*karpv1.NodeClaim{{}}}, false, true},
		"both":                     {collect.Inventory{NodePools: pools, AutoscalerStatus: &corev1.ConfigMap{}}, false, false},
	} {
		v := Cluster{Policy: policy.New(config.Default()), Clock: clock.RealClock{}}
		v.noteAutoscalers(&test.inventory)
		if got := v.MoveLease(); got.NoKarpenter != test.noKarpenter || got.OnlyKarpenter != test.onlyKarpenter {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
