package engine

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/format/keys"
)

// A batch lingers here, and not with its consumer, since only the engine knows which of its messages are purged, reset
// or paused meanwhile. It holds leases but no payloads while it sleeps, so a long linger costs a server no memory.

const (
	// lateRounds is how many steps in a row may find nothing once the linger is over. Each passes over many messages.
	lateRounds = 32
	// leastRunPause is the least time between two tries of a batch's runs. A rate limit saves up for longer than that.
	leastRunPause = 5 * time.Millisecond
)

// batch is a call of NextBatch in progress.
type batch struct {
	receive
	consumer *consumer
	request  backend.BatchRequest

	held        map[uint64]heldMessage // by token
	revocations uint64                 // the count when the leases were last checked
	closed      bool                   // the next message has to go out alone
	sleeping    bool

	due   int64 // the end of the linger, which the first lease sets
	alarm alarm

	// No Take looks behind a run that a limit has cut short, or where another receiver has put a message. So the runs are
	// tried again before the batch first sleeps, at the pace of the group's rate limits, and before it goes out short.
	runs      []backend.Receipt // the last leases of those that have yet to be tried
	retryAt   int64             // never after the last try
	hasLooked bool              // it has made a Take since the last try began
}

// heldMessage is what a batch has to know of a message beyond its lease.
type heldMessage struct {
	lane string
	size int
}

type batchLane struct {
	subscription keys.ID
	key          string
}

func (dl *delivering) NextBatch(ctx context.Context, id backend.ConsumerID, req backend.BatchRequest) ([]backend.Lease, error) {
	dl.lock()
	defer dl.unlock()
	c, err := dl.findConsumer(id)
	err = cmp.Or(dl.closedOrErr(), err, req.Check())
	if err != nil {
		return nil, err
	}
	c.started = true
	dl.lastReceive++
	b := &batch{consumer: c, request: req, held: map[uint64]heldMessage{}}
	b.receive = receive{number: dl.lastReceive, batch: b}
	b.PerGroup = math.MaxInt32
	b.alarm.ring = c.wakeAll
	defer dl.alarms.cancel(&b.alarm)
	c.batches = append(c.batches, b)
	defer func() { c.batches = without(c.batches, b) }()

	if err := b.collectMayUnlock(ctx); err != nil {
		if dl.journal.Err() != nil {
			return b.leases, err // see Carryover
		}
		b.giveBack(func(*subscription, backend.Receipt) bool { return true })
		return nil, err
	}
	b.link()
	c.countStarts(min(len(b.leases), 1))
	return b.leases, nil
}

// collectMayUnlock returns once the batch has leases that a handler may run on.
func (b *batch) collectMayUnlock(ctx context.Context) error {
	c, e := b.consumer, b.consumer.engine
	c.awaitRoomForRetries(ctx)
	if commit := e.backpressure(); commit != nil { // The outcomes of the last batch have not waited for their writes.
		if err := e.await(ctx, commit); err != nil {
			return err
		}
	}
	for len(b.leases) == 0 {
		err := b.fillMayUnlock(ctx)
		if err == nil && len(b.leases) == 0 && b.request.NoWait {
			break
		}
		if err == nil {
			err = e.delivering.awaitHandover(ctx, &b.receive)
		}
		if err == nil && b.suspect {
			err = e.delivering.startSuspectMayUnlock(ctx, b.leases[0].Receipt)
		}
		if err == nil {
			err = b.reloadMayUnlock(ctx)
		}
		if err != nil {
			return err
		}
		b.dropRevoked()
	}
	return b.account.Admit(len(b.leases), b.size)
}

// fillMayUnlock leases until the batch is full, or finds nothing more and may linger no longer.
func (b *batch) fillMayUnlock(ctx context.Context) error {
	c, e := b.consumer, b.consumer.engine
	var stalled *member // It has had to stop, and goes first.
	for slept, late := false, 0; ; {
		err := cmp.Or(e.checkInterrupted(ctx), c.closedOrErr())
		var m *member
		if err == nil {
			b.review(ctx)
			m = b.nextMember(stalled)
		}
		stalled = nil
		if m != nil {
			mayTake := m.subscription.Unsaved() < maxProgress
			if b.take(m) {
				late = 0
			}
			if !mayTake || e.journal.Missed() {
				stalled = m
			}
			err = e.closedOrErr()
		}
		if slept {
			c.wakeNext()
		}
		slept = false
		over := len(b.leases) > 0 && e.now().Steady >= b.due
		if over && len(b.runs) == 0 {
			late++
		}
		switch {
		case err != nil || b.full() || b.suspect || b.closed || late > lateRounds+len(c.members):
			return err
		case m != nil && (stalled != nil || c.first != nil || len(b.runs) > 0):
			_ = e.await(ctx, m.subscription.backpressure()) // the next round reports an interruption
		case b.retryRuns():
		case over || b.holdsUpTenant() || b.request.NoWait && len(b.leases) == 0:
			return nil
		default:
			b.sleepMayUnlock(ctx)
			slept = true
		}
	}
}

// review follows each time that the lock has been let go. A batch that is empty starts afresh.
func (b *batch) review(ctx context.Context) {
	if b.revocations != b.consumer.engine.delivering.Revocations() {
		b.dropRevoked()
	}
	if len(b.leases) == 0 {
		b.Max = b.request.Max
		b.limit(ctx)
		b.maxBytes = min(b.maxBytes, backend.BatchBytes)
		b.suspect, b.closed, b.retryAt = false, false, 0
	}
}

// nextMember returns the member to take from, or nil.
func (b *batch) nextMember(stalled *member) *member {
	c := b.consumer
	if c.paused {
		return nil
	}
	if stalled != nil && !stalled.subscription.deleted {
		return stalled
	}
	for len(b.runs) > 0 {
		last := b.runs[0]
		b.runs = b.runs[1:]
		i := slices.IndexFunc(c.members, func(m *member) bool { return m.subscription.def.ID == last.Subscription })
		if i >= 0 && c.members[i].subscription.ContinueRun(b.number, last.Ref, last.Token) {
			return c.members[i]
		}
	}
	return c.first
}

// take reports whether the batch has grown.
func (b *batch) take(m *member) bool {
	before := len(b.leases)
	b.consumer.take(m, &b.receive)
	b.hasLooked = true
	if before == 0 {
		b.due = b.consumer.engine.now().Steady + span(b.request.Linger)
	}
	if b.suspect && len(b.leases) > 1 {
		suspect := b.leases[len(b.leases)-1].Receipt
		b.giveBack(func(_ *subscription, r backend.Receipt) bool { return r == suspect })
		b.suspect, b.closed = false, true
	}
	return len(b.leases) > before
}

// retryRuns begins another try of the runs if one is due, and reports whether there are any.
func (b *batch) retryRuns() bool {
	now := b.consumer.engine.now().Steady
	if len(b.leases) == 0 || now < b.retryAt {
		return false
	}
	b.retryAt, b.hasLooked = b.due, false
	if now >= b.due {
		b.retryAt = never
	}
	seen := map[batchLane]bool{}
	for _, l := range slices.Backward(b.leases) {
		if lane := b.laneOf(l.Receipt); l.Ordered && !seen[lane] {
			seen[lane] = true
			b.runs = append(b.runs, l.Receipt)
		}
	}
	return len(b.runs) > 0
}

// runPause returns how long the group's rate limits may keep a run waiting. It reports false if there are none.
func (b *batch) runPause() (pause time.Duration, limited bool) {
	cfg := b.consumer.members[0].subscription.group.Config
	rate := max(cfg.RateLimit, cfg.TenantRateLimit)
	if rate <= 0 {
		return 0, false
	}
	return max(time.Duration(float64(time.Second)/rate), leastRunPause), true
}

// holdsUpTenant reports whether lingering would keep messages waiting, since the batch uses up their TenantConcurrency.
func (b *batch) holdsUpTenant() bool {
	c := b.consumer
	if len(b.leases) == 0 || c.members[0].subscription.group.Config.TenantConcurrency == 0 {
		return false
	}
	return slices.ContainsFunc(b.leases, func(l backend.Lease) bool {
		s := c.engine.catalog.subscriptions[l.Receipt.Subscription]
		return s != nil && s.HoldsUpTenant(l.Receipt.Ref, l.Receipt.Token)
	})
}

func (b *batch) laneOf(r backend.Receipt) batchLane {
	return batchLane{r.Subscription, b.held[r.Token].lane}
}

func (b *batch) sleepMayUnlock(ctx context.Context) {
	c := b.consumer
	for i := len(b.leases) - 1; i >= 0 && b.leases[i].Payload != nil; i-- {
		b.leases[i].Payload = nil
	}
	_ = b.account.Admit(0, 0) // It cannot fail, and gives back the room that an earlier try has waited for.
	if len(b.leases) > 0 {
		if pause, limited := b.runPause(); limited && b.hasLooked {
			b.retryAt = min(b.retryAt, c.engine.now().Steady+span(pause))
		}
		c.engine.alarms.set(&b.alarm, min(b.retryAt, b.due))
	}
	b.sleeping = true
	c.sleepMayUnlock(ctx, nil)
	b.sleeping = false
}

// reloadMayUnlock gives the leases that are in force their payloads back.
func (b *batch) reloadMayUnlock(ctx context.Context) error {
	e := b.consumer.engine
	for i := 0; i < len(b.leases); {
		l := &b.leases[i]
		s := e.catalog.subscriptions[l.Receipt.Subscription]
		if l.Payload != nil || s == nil || !s.HasLease(l.Receipt.Ref, l.Receipt.Token) {
			i++
			continue
		}
		seq := l.Receipt.Ref.Seq()
		if err := e.loadMayUnlock(ctx, func() { s.topic.log.Get(seq) }); err != nil {
			return err
		}
		if !s.deleted {
			m, _ := s.topic.log.Get(seq) // If it has gone, so has its lease.
			l.Payload = m.Payload
		}
		i++
	}
	return cmp.Or(e.closedOrErr(), b.consumer.closedOrErr())
}

// dropRevoked takes out the leases that have ended, and those of subscriptions that may not deliver.
func (b *batch) dropRevoked() {
	b.revocations = b.consumer.engine.delivering.Revocations()
	b.giveBack(func(s *subscription, r backend.Receipt) bool { return s.halted() || !s.HasLease(r.Ref, r.Token) })
}

// giveBack ends the chosen leases, which no handler has seen. It also drops those whose subscriptions are gone.
func (b *batch) giveBack(chosen func(*subscription, backend.Receipt) bool) {
	e := b.consumer.engine
	for _, l := range slices.Backward(b.leases) { // Each goes to the front.
		r := l.Receipt
		s := e.catalog.subscriptions[r.Subscription]
		if s != nil && !chosen(s, r) {
			continue
		}
		b.size -= b.held[r.Token].size
		delete(b.held, r.Token)
		if s == nil || e.closedOrErr() != nil {
			continue
		}
		verdict := delivery.Unused
		if s.topic.Config.Trace { // The trace has the delivery already.
			verdict = delivery.Release
		}
		s.Settle(r.Ref, r.Token, delivery.Outcome{Verdict: verdict})
		s.changed()
	}
	b.leases = slices.DeleteFunc(b.leases, func(l backend.Lease) bool {
		_, held := b.held[l.Receipt.Token]
		return !held
	})
}

// link tells each lease which one it follows in its lane.
func (b *batch) link() {
	last := map[batchLane]uint64{}
	for i := range b.leases {
		if l := &b.leases[i]; l.Ordered {
			lane := b.laneOf(l.Receipt)
			l.Follows, last[lane] = last[lane], l.Receipt.Token
		}
	}
}

// lingers reports whether the consumer has a batch that sleeps until more messages come.
func (c *consumer) lingers() bool {
	return slices.ContainsFunc(c.batches, func(b *batch) bool { return b.sleeping && len(b.leases) > 0 })
}

// lingeringLeases counts the leases in force that the consumer's sleeping batches have.
func (c *consumer) lingeringLeases() (n int) {
	for _, b := range c.batches {
		for i := 0; b.sleeping && i < len(b.leases); i++ {
			r := b.leases[i].Receipt
			if s := c.engine.catalog.subscriptions[r.Subscription]; s != nil && s.HasLease(r.Ref, r.Token) {
				n++
			}
		}
	}
	return n
}
