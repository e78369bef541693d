package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

var (
	leader       = passGauge("leader", "1 on a replica that leads and has passed over the cluster, else 0.")
	lastPassTime = passGauge("last_pass_timestamp_seconds", "When the leader last judged the cluster, in Unix time.")
	unjudged     = passGauge("unjudged_workloads", "Workloads that the last pass skipped after an internal error.")
	unleased     = passGauge("unleased_pods", "Pods whose hold or pin would keep Karpenter off them for good if the controller stopped.")
	openRepairs  = passGauge("open_repairs", "Remediations that have not finished.")
	oldestRepair = passGauge("oldest_open_repair_age_seconds", "Age of the oldest Remediation that has not finished, or 0.")

	passDuration = histogram("pass_duration_seconds", "Time taken by a pass over the cluster.",
		[]float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}).WithLabelValues()
	passErrors = counter("pass_errors_total", "Passes in which a read or a write failed.").WithLabelValues()
)

// ObservePass records how a pass went, on any replica.
func ObservePass(took time.Duration, err error) {
	passDuration.Observe(took.Seconds())
	if err != nil {
		passErrors.Inc()
	}
}

// Pass is what the leader saw in one pass over the cluster.
type Pass struct {
	// Workloads are those outside the excluded namespaces.
	Workloads []*snapshot.Workload
	// Findings have stood for the settle time.
	Findings     []Finding
	Remediations state.History
	// Unjudged counts the workloads that were skipped after an internal error.
	Unjudged int
}

// Finding is as much of a finding as its series shows.
type Finding struct {
	Workload *snapshot.Workload
	Reason   v1alpha1.Reason
	Severity finding.Severity
}

// Publish replaces the gauges of the last pass. It keeps no reference to the snapshot.
func Publish(pass Pass) {
	open := pass.Remediations.Open()
	next := &reading{samples: samples{}}
	next.samples[series{metric: lastPassTime}] = float64(time.Now().UnixMilli()) / 1000
	next.samples[series{metric: unjudged}] = float64(pass.Unjudged)
	next.samples[series{metric: unleased}] = float64(countUnleased(pass.Workloads))
	next.samples[series{metric: openRepairs}] = float64(len(open))
	if len(open) > 0 {
		next.oldestOpened = open[len(open)-1].CreationTimestamp.Time
	}
	next.samples.addFindings(pass.Findings, failuresInARow(pass.Remediations))
	next.samples.addExposure(pass.Workloads)
	lastPass.Store(next)
}

func countUnleased(workloads []*snapshot.Workload) (count int) {
	for _, w := range workloads {
		count += lists.Count(w.Pods, func(pod *snapshot.Pod) bool { return marks.NeverLapses(pod.Pod) })
	}
	return count
}

// reading is never changed once it is published, so a scrape sees one whole pass.
type reading struct {
	samples      samples
	oldestOpened time.Time
}

// samples is a map because two subjects may have the same labels, and a series sent twice fails the whole scrape.
type samples map[series]float64

type series struct {
	metric *prometheus.Desc
	// The first count of labels are in use.
	labels [5]string
	count  int
}

func seriesOf(metric *prometheus.Desc, labels ...string) series {
	s := series{metric: metric}
	s.count = copy(s.labels[:], labels)
	return s
}

type collector struct{ atomic.Pointer[reading] }

var lastPass collector

// Describe implements prometheus.Collector.
func (*collector) Describe(out chan<- *prometheus.Desc) {
	for _, metric := range []*prometheus.Desc{leader, lastPassTime, unjudged, unleased, openRepairs, oldestRepair, findings, failedRepairs, spotExposure, spotOutage} {
		out <- metric
	}
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	send := func(s series, value float64) {
		// A name that is not UTF-8 costs its own series only.
		if metric, err := prometheus.NewConstMetric(s.metric, prometheus.GaugeValue, value, s.labels[:s.count]...); err == nil {
			out <- metric
		}
	}
	last := c.Load()
	if last == nil {
		send(seriesOf(leader), 0)
		return
	}
	send(seriesOf(leader), 1)
	var age time.Duration
	if !last.oldestOpened.IsZero() {
		age = max(0, time.Since(last.oldestOpened))
	}
	send(seriesOf(oldestRepair), age.Seconds())
	for s, value := range last.samples {
		send(s, value)
	}
}
