// Package system adapts each system under test to the interfaces of package queue. One file holds
// all of a system's set-up, so that someone who knows that system can check it.
package system

import "github.com/pocketmq/mq/bench/internal/queue"

// Role is the part a system plays in a comparison.
type Role string

// The roles.
const (
	Subject Role = "subject" // PocketMQ
	Peer    Role = "peer"    // another embedded queue
	Limit   Role = "limit"   // bare storage that only takes sends: shown for scale, never compared
)

// System is something to measure.
type System struct {
	Name   string
	Role   Role
	Module string // the Go module whose version a report should give, if any
	Open   queue.Opener
	// Plan says how the system runs under a configuration, or false if it has no part in it.
	Plan func(queue.Config) (Plan, bool)
}

// Plan is what a system promises, and what allowance it needs, under one configuration.
type Plan struct {
	Durability string // what a confirmed send means
	Window     int64  // most messages sent but not yet handled, so that a run ends soon after its sends do
	MaxBacklog int64  // if positive, the largest backlog it can build in reasonable time
}

const (
	defaultWindow = 20_000
	inMemory      = "memory only"
	replicated    = "fsynced on a quorum"
	fsynced       = "fsynced"
)

// All returns every system, in the order a report shows them.
func All() []System {
	return []System{pocketMQ(), natsDefault(), natsTuned(), nsqDaemon(), goqiteSQLite(), riverSQLite(), appendFile(), rawPebble()}
}
