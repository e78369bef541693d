package metrics

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

const success = "Success"

var (
	cloudCalls = counter("cloud_calls_total", "Calls to the cloud provider, by what came of them.", "operation", "result")
	// The buckets reach the API server's default time-out.
	webhookDuration = histogram("webhook_duration_seconds", "Time taken to answer an admission request.",
		[]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2, 5, 10}, "webhook")
	notices = counter("slack_notices_total", "Notices for the Slack webhook, by what came of them.", "result")
)

// ObserveCloudCall counts a call to the cloud. The operation must be one of a fixed few names.
func ObserveCloudCall(operation string, err error) {
	result := success
	if failure, ok := errors.AsType[*cloud.Error](err); ok && failure.Cause != "" {
		result = string(failure.Cause)
	} else if err != nil {
		result = "Unknown"
	}
	cloudCalls.WithLabelValues(operation, result).Inc()
}

// TimeWebhook wraps a handler to record how long it takes.
func TimeWebhook(name string, handler admission.Handler) admission.Handler {
	observer := webhookDuration.WithLabelValues(name)
	return admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
		began := time.Now()
		defer func() { observer.Observe(time.Since(began).Seconds()) }()
		return handler.Handle(ctx, request)
	})
}

// Delivery is what came of a notice for Slack.
type Delivery string

// A notice that Failed is tried again. One that was Dropped found the queue full.
const (
	Sent    Delivery = "Sent"
	Failed  Delivery = "Failed"
	Dropped Delivery = "Dropped"
)

// ObserveNotices counts notices for Slack.
func ObserveNotices(result Delivery, count int) {
	notices.WithLabelValues(string(result)).Add(float64(count))
}
