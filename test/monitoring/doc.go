// Package monitoring checks the chart's alerts and dashboard, and their docs, against the controller's metrics.
package monitoring
