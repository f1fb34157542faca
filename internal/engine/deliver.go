package engine

import (
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/clock/pace"
	"github.com/pocketmq/mq/internal/engine/delivery"
)

// delivering owns the consumers, and the way from a topic to them.
//
// A consumer is a member of one subscription for each of its topics, and is not stored. What each subscription has leased
// and finished is the business of its delivery.State, and subscription.changed follows every change to that. A lease is
// settled at most once, since its token is never used again. The next message of a lane reaches another consumer only
// once the end of the one before is confirmed; see deliver_handover.go.
type delivering struct {
	*core
	catalog *catalog
	upkeep  *upkeep

	consumers    map[backend.ConsumerID]*consumer
	peers        map[string]*peerSet   // by group
	receives     map[*receive]struct{} // of simple consumers, which Close has to take back
	lastConsumer backend.ConsumerID
	lastReceive  uint64
	revocations  atomic.Uint64 // It is read without the lock.

	taken      []delivery.Lease // scratch space
	acked      recentTokens
	tooEarly   recentTokens // the leases that RocketMQ's clients have settled while nobody held them
	suspects   signal       // raised when a suspect may be able to start
	lapse      alarm        // raises suspects
	reclaiming *time.Timer  // ends ReclaimTime
	absenceLog lograte.Limit
}

func (dl *delivering) Revocations() uint64 { return dl.revocations.Load() }

func (dl *delivering) PauseLane(l backend.Lane) {
	dl.lock()
	defer dl.unlock()
	if s := dl.catalog.subscriptions[l.Subscription]; s != nil {
		s.PauseLane(l.Queue, l.MessageGroup)
	}
}

func (dl *delivering) ResumeLane(l backend.Lane) {
	dl.lock()
	defer dl.unlock()
	if s := dl.catalog.subscriptions[l.Subscription]; s != nil && dl.closedOrErr() == nil {
		s.ResumeLane(l.Queue, l.MessageGroup)
		s.notify()
	}
}

// keepsLanes reports whether the consumer is sure to say when a handler returns or times out, so that a lane can wait
// for that after a purge or a reset.
func (c *consumer) keepsLanes() bool { return c.Kind == backend.Push && !c.Foreign }

// throttle is a push consumer's rate limit.
type throttle struct {
	pacer  *pace.Pacer // nil without a limit
	paused bool
	alarm  alarm // ends the pause
}

// countStarts counts handlers that are about to start against the limit, if there is one.
func (c *consumer) countStarts(n int) {
	if c.pacer == nil {
		return
	}
	c.spend(n)
	for _, m := range c.members { // They may have counted on this consumer.
		m.subscription.notify()
	}
}

// spend counts leases against the limit, and pauses the consumer if the next has to wait.
func (c *consumer) spend(n int) {
	c.pacer.Spend(n)
	if pause := c.pacer.Pause(); pause > 0 {
		c.paused = true
		c.engine.alarms.set(&c.throttle.alarm, c.engine.now().Steady+span(pause))
		for c.first != nil {
			c.dequeue(c.first)
		}
	}
}

func (c *consumer) endPause() {
	c.paused = false
	c.spend(0)
	for _, m := range c.members {
		m.subscription.notify()
	}
}
