// Package queue is the contract between the loads and the systems they measure.
package queue

import (
	"context"
	"time"
)

// Config says what a workload needs, so that each system can set itself up to suit it.
type Config struct {
	Durable    bool    // a send is confirmed only after an fsync
	Batch      int     // messages in each send
	LowLatency bool    // deliver at once, even at a cost in throughput
	InMemory   bool    // keep nothing, as in a unit test
	Loopback   bool    // clients reach the system over TCP
	Replicas   int     // if set, the number of nodes that each keep a copy
	Jobs       bool    // a message is a job, whose typed arguments travel as JSON
	Feature    Feature // what PocketMQ adds to a plain message
	// HandlerTime is how long each handler waits. Handlers is then how many run at once, in every system.
	HandlerTime time.Duration
	Handlers    int
}

// Feature is something whose cost is measured against PocketMQ's own plain rate, or the peers'.
type Feature int

// The features. The benchmark's README describes them.
const (
	Plain Feature = iota
	ManyGroups
	HotGroup
	Delay
	DedupKey
	IndexKey
	Transaction
	ManyTopics
	FanOut
	Priorities
	Tenants
	TenantGroups
	RunBatch
	UntilDone
	AllFields
	SimpleConsumers
)

// Sink accepts messages.
type Sink interface {
	// Send returns once every body is confirmed. It is called from many goroutines, and must not
	// keep the bodies.
	Send(ctx context.Context, bodies [][]byte) error
	// Close stops delivery and shuts down cleanly. It reports a consumer that had failed.
	Close() error
}

// Queue is one topic with one consumer group, which starts at the oldest message.
type Queue interface {
	Sink
	// Subscribe creates the consumer group without consuming, so that a backlog builds up for it.
	Subscribe(ctx context.Context) error
	// Consume creates the group if need be, starts delivery and returns. It is called at most
	// once. Each message is acked on its own after handle, which may run concurrently, returns.
	Consume(ctx context.Context, handle func(body []byte)) error
	// Settled reports whether the broker has recorded an ack for every message.
	Settled(ctx context.Context) (bool, error)
}

// Opener starts a system on dir, with whatever an earlier one left there. The result is a [Queue]
// unless the system only stores.
type Opener func(ctx context.Context, dir string, cfg Config) (Sink, error)
