// Package metrics shows a broker to Prometheus and OpenTelemetry.
//
// [NewCollector] gives the broker's series, under RocketMQ's names. A [Client] wraps producers and
// handlers, to carry the trace context from a send to its handler and to time both. The repository's
// docs/reference/metrics.md lists the series and the spans.
//
// Neither changes what a call does: a send never fails for its tracing, nor a scrape for a broker that is down.
// No span has a message's body, keys, tag or properties.
package metrics
