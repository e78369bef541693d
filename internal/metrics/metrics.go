// Package metrics is what the controller tells Prometheus; docs/metrics.md is the reference.
//
// Gauges about the cluster are read off the leader's last pass, so a series goes with its subject and a
// standby has none. Counters count what this replica did, so they add up across replicas.
package metrics

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/elbowroom/elbowroom/internal/version"
)

// Definition describes one metric.
type Definition struct {
	Name string
	// Type is gauge, counter or histogram.
	Type   string
	Labels []string
	Help   string
}

var definitions []Definition

// Definitions lists every metric, also those that have no series yet.
func Definitions() []Definition { return definitions }

func init() {
	build := prometheus.NewGaugeVec(prometheus.GaugeOpts(define("gauge", "build_info",
		"Always 1, on every replica.", "version", "go_version")), []string{"version", "go_version"})
	build.WithLabelValues(version.String(), runtime.Version()).Set(1)
	runtimemetrics.Registry.MustRegister(build, &lastPass)
}

func define(kind, name, help string, labels ...string) prometheus.Opts {
	name = "elbowroom_" + name
	definitions = append(definitions, Definition{Name: name, Type: kind, Labels: labels, Help: help})
	return prometheus.Opts{Name: name, Help: help}
}

// passGauge describes a gauge that lastPass collects.
func passGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(define("gauge", name, help, labels...).Name, help, labels, nil)
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts(define("counter", name, help, labels...)), labels)
	runtimemetrics.Registry.MustRegister(vector)
	return vector
}

func histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	options := prometheus.HistogramOpts{Name: define("histogram", name, help, labels...).Name, Help: help, Buckets: buckets}
	vector := prometheus.NewHistogramVec(options, labels)
	runtimemetrics.Registry.MustRegister(vector)
	return vector
}
