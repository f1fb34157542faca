package main

import (
	"slices"
	"time"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/bench/internal/system"
)

// workload is one row of the benchmark.
type workload struct {
	name, title string
	shape       shape
	config      queue.Config
	producers   int
	bodyBytes   int
	perSecond   int
	times       []load.Metric // by which systems are compared, if not by their rate
	without     []string      // systems that would add nothing to the row
	// baseline, if set, names another workload. Only PocketMQ then runs this one, and is compared
	// with the figure that baselineSystem has there.
	baseline, baselineSystem string
}

// shape is the way a workload drives a system.
type shape struct {
	run   load.Func
	limit load.Func // what a limit runs instead; nil if limits take no part
	fill  load.Func // if set, runs once, and each run starts from a copy of its directory
}

func workloads() []workload {
	endToEnd := shape{run: load.EndToEnd, limit: load.Store}
	embeddedOnly := []string{"nsqd", "goqite"}
	messagesOnly := []string{"nats", "nats-tuned", "nsqd", "goqite"}
	feature := func(name, title string, f queue.Feature) workload {
		return workload{
			name: name, title: "Async, 8 producers, " + title,
			shape: endToEnd, config: queue.Config{Batch: 1, Feature: f}, producers: 8, bodyBytes: 256,
			baseline: "async", baselineSystem: "pocketmq",
		}
	}
	slow := func(cfg queue.Config) queue.Config {
		cfg.Batch, cfg.HandlerTime, cfg.Handlers = 1, time.Millisecond, 512
		return cfg
	}
	const handlers = ", 512 handlers that wait 1 ms"
	return []workload{
		{
			name: "durable-wait", title: "Durable end to end, 64 producers" + handlers,
			shape: shape{run: load.EndToEnd}, config: slow(queue.Config{Durable: true}), producers: 64, bodyBytes: 256,
		},
		{
			name: "async-wait", title: "Async end to end, 8 producers" + handlers,
			shape: shape{run: load.EndToEnd}, config: slow(queue.Config{}), producers: 8, bodyBytes: 256,
		},
		{
			name: "fields-wait", title: "Async end to end, 8 producers" + handlers + ", with a group, tag, key and two properties",
			shape: shape{run: load.EndToEnd}, config: slow(queue.Config{Feature: queue.AllFields}), producers: 8, bodyBytes: 256,
		},
		{
			name: "remote-wait", title: "Over loopback: async end to end, 64 producers" + handlers,
			shape: shape{run: load.EndToEnd}, config: slow(queue.Config{Loopback: true}), producers: 64, bodyBytes: 256,
			without: embeddedOnly,
		},
		{
			name: "durable", title: "Durable end to end, 64 producers",
			shape: endToEnd, config: queue.Config{Durable: true, Batch: 1}, producers: 64, bodyBytes: 256,
		},
		{
			name: "durable-batch", title: "Durable end to end, 8 producers, batches of 100",
			shape: endToEnd, config: queue.Config{Durable: true, Batch: 100}, producers: 8, bodyBytes: 256,
		},
		{
			name: "async", title: "Async end to end, 8 producers",
			shape: endToEnd, config: queue.Config{Batch: 1}, producers: 8, bodyBytes: 256,
		},
		{
			name: "async-batch", title: "Async end to end, 8 producers, batches of 100",
			shape: endToEnd, config: queue.Config{Batch: 100}, producers: 8, bodyBytes: 256,
		},
		{
			name: "async-one", title: "Async end to end, 1 producer",
			shape: endToEnd, config: queue.Config{Batch: 1}, producers: 1, bodyBytes: 256,
		},
		{
			name: "async-4k", title: "Async end to end, 8 producers, batches of 100, 4 KiB",
			shape: endToEnd, config: queue.Config{Batch: 100}, producers: 8, bodyBytes: 4096,
		},
		{
			name: "simple", title: "Async end to end, 8 producers, simple consumers that receive 32",
			shape: shape{run: load.EndToEnd}, config: queue.Config{Batch: 1, Feature: queue.SimpleConsumers}, producers: 8, bodyBytes: 256,
		},
		{
			name: "durable-send", title: "Durable send, 1 producer",
			shape: shape{run: load.Send, limit: load.Store}, config: queue.Config{Durable: true, Batch: 1}, producers: 1, bodyBytes: 256,
		},
		{
			name: "drain", title: "Drain a backlog after reopening",
			shape: shape{run: load.Drain, fill: load.Fill}, config: queue.Config{Batch: 100}, producers: 8, bodyBytes: 256,
			without: []string{"nats"}, // reads just as nats-tuned does, and is slower to fill
		},
		{
			name: "latency", title: "Async latency from send to handler at 5,000/s",
			shape: shape{run: load.Latency}, config: queue.Config{Batch: 1, LowLatency: true}, perSecond: 5000, bodyBytes: 256,
			times: []load.Metric{load.P50, load.P99},
		},
		{
			name: "cycle", title: "In a test: open, one round trip, close",
			shape: shape{run: load.Cycle}, config: queue.Config{Batch: 1, LowLatency: true, InMemory: true}, bodyBytes: 256,
			times: []load.Metric{load.CycleTime},
		},
		{
			name: "remote-durable", title: "Over loopback: durable end to end, 64 producers",
			shape: shape{run: load.EndToEnd}, config: queue.Config{Durable: true, Batch: 1, Loopback: true}, producers: 64, bodyBytes: 256,
			without: embeddedOnly,
		},
		{
			name: "remote-async", title: "Over loopback: async end to end, 8 producers",
			shape: shape{run: load.EndToEnd}, config: queue.Config{Batch: 1, Loopback: true}, producers: 8, bodyBytes: 256,
			without: embeddedOnly,
		},
		{
			name: "remote-batch", title: "Over loopback: async end to end, 8 producers, batches of 100",
			shape: shape{run: load.EndToEnd}, config: queue.Config{Batch: 100, Loopback: true}, producers: 8, bodyBytes: 256,
			without: embeddedOnly,
		},
		{
			name: "cluster", title: "Three nodes over loopback: durable end to end, 64 producers",
			shape: shape{run: load.EndToEnd}, config: queue.Config{Durable: true, Batch: 1, Loopback: true, Replicas: 3}, producers: 64, bodyBytes: 256,
			without: embeddedOnly,
		},
		{
			name: "cluster-batch", title: "Three nodes over loopback: durable end to end, 8 producers, batches of 100",
			shape: shape{run: load.EndToEnd}, config: queue.Config{Durable: true, Batch: 100, Loopback: true, Replicas: 3}, producers: 8, bodyBytes: 256,
			without: embeddedOnly,
		},
		{
			name: "jobs", title: "Typed jobs, durable end to end, 64 producers",
			shape: shape{run: load.EndToEnd}, config: queue.Config{Durable: true, Batch: 1, Jobs: true}, producers: 64, bodyBytes: 256,
			without: messagesOnly,
		},
		{
			name: "jobs-batch", title: "Typed jobs, durable end to end, 8 producers, batches of 100",
			shape: shape{run: load.EndToEnd}, config: queue.Config{Durable: true, Batch: 100, Jobs: true}, producers: 8, bodyBytes: 256,
			without: messagesOnly,
		},
		feature("groups", "1,000 ordered message groups", queue.ManyGroups),
		feature("delay", "each message delayed by 10 ms", queue.Delay),
		feature("dedup-key", "a dedup key on each message", queue.DedupKey),
		feature("index-key", "an index key on each message", queue.IndexKey),
		feature("topics", "1,000 topics", queue.ManyTopics),
		feature("fan-out", "four consumer groups", queue.FanOut),
		feature("priorities", "ten priorities in equal shares", queue.Priorities),
		feature("tenants", "100 tenants", queue.Tenants),
		feature("tenant-groups", "100 tenants with ten ordered message groups each", queue.TenantGroups),
		feature("run-batch", "handled in batches of 100", queue.RunBatch),
		feature("until-done", "a dedup key on each message until it is done", queue.UntilDone),
		{
			name: "transactions", title: "Durable transactions, 64 producers",
			shape: endToEnd, config: queue.Config{Durable: true, Batch: 1, Feature: queue.Transaction}, producers: 64, bodyBytes: 256,
			baseline: "durable", baselineSystem: "pocketmq",
		},
		{
			name: "hot-group", title: "Durable, 64 producers, one message group",
			shape: endToEnd, config: queue.Config{Durable: true, Batch: 1, Feature: queue.HotGroup}, producers: 64, bodyBytes: 256,
			baseline: "durable-send", baselineSystem: "fdatasync",
		},
	}
}

func (w workload) metrics() []load.Metric {
	if w.times == nil {
		return []load.Metric{load.Rate}
	}
	return w.times
}

// plan says how s runs the workload, or false if it takes no part.
func (w workload) plan(s system.System) (system.Plan, bool) {
	switch {
	case slices.Contains(w.without, s.Name),
		w.baseline != "" && s.Role != system.Subject,
		w.shape.limit == nil && s.Role == system.Limit:
		return system.Plan{}, false
	default:
		return s.Plan(w.config)
	}
}
