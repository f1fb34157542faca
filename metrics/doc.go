// Package metrics shows a broker to Prometheus, under RocketMQ's names.
//
// docs/metrics.md lists the series.
package metrics
