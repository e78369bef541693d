package metrics

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/exposure"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// mostNamed caps the series of one metric that name a workload.
const mostNamed = 2000

// Prometheus would rename a label "namespace", since it has its own for the controller's pod.
var (
	findings = passGauge("findings", "Warning and critical findings that have stood for the settle time.",
		"workload_namespace", "workload_kind", "workload", "reason", "severity")
	failedRepairs = passGauge("consecutive_failed_repairs", "Failed repairs since the last success, for a workload that still has a finding.",
		"workload_namespace", "workload_kind", "workload")
	spotExposure = passGauge("spot_exposure_ratio", "Share of a workload's Ready replicas that stand in its fullest spot pool.",
		"workload_namespace", "workload_kind", "workload")
	spotOutage = passGauge("worst_spot_pool_workloads", "Replicated workloads that the loss of the worst spot pool would leave with no Ready replica.")
)

func (s samples) addFindings(settled []Finding, failures map[types.UID]int) {
	// In a fixed order, so that the same ones keep their names from pass to pass.
	settled = slices.SortedFunc(slices.Values(settled), func(a, b Finding) int {
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(),
			snapshot.CompareReferences(a.Workload.Reference, b.Workload.Reference), cmp.Compare(a.Reason, b.Reason))
	})
	for i, f := range settled {
		w := f.Workload
		kind, name := w.Kind, w.Name
		if i >= mostNamed || !wellFormed(w.Reference) {
			kind, name = "", ""
		} else if !lasting(w) {
			name = ""
		}
		s[seriesOf(findings, w.Namespace, kind, name, string(f.Reason), string(f.Severity))]++
		if count := failures[w.UID]; count > 0 && name != "" {
			s[seriesOf(failedRepairs, w.Namespace, kind, name)] = float64(count)
		}
	}
}

// lasting is false for bare pods, Jobs and their like, which get a new name with each run.
func lasting(w *snapshot.Workload) bool {
	return w.Kind == snapshot.KindDaemonSet || w.Kind == "CronJob" || w.Replicated()
}

// wellFormed bounds what comes from an ownerReference, which the API server does not.
func wellFormed(r v1alpha1.Reference) bool { return len(r.Kind) <= 63 && len(r.Name) <= 253 }

func (s samples) addExposure(workloads []*snapshot.Workload) {
	report := exposure.Of(lists.Without(workloads, func(w *snapshot.Workload) bool {
		return len(w.Pods) == 0 || w.Desired() < 2 || !wellFormed(w.Reference)
	}))
	pools := slices.Index(exposure.Keys, topology.SpotPool)
	share := func(w exposure.Workload) float64 { return float64(w.Ready-w.Spreads[pools].Left) / float64(w.Ready) }
	exposed := slices.DeleteFunc(report.Workloads, func(w exposure.Workload) bool { return len(w.Spreads[pools].Domains) == 0 })
	if len(exposed) > mostNamed {
		slices.SortStableFunc(exposed, func(a, b exposure.Workload) int { return cmp.Compare(share(b), share(a)) })
		exposed = exposed[:mostNamed]
	}
	for _, w := range exposed {
		key := seriesOf(spotExposure, w.Subject.Namespace, w.Subject.Kind, w.Subject.Name)
		s[key] = max(s[key], share(w))
	}
	worst := 0
	for _, outage := range report.Outages {
		if outage.Key == topology.SpotPool.Name() {
			worst = max(worst, len(outage.Replicated))
		}
	}
	s[seriesOf(spotOutage)] = float64(worst)
}
