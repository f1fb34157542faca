package concurrent

import (
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/clock"
)

const (
	flushInterval = 100 * time.Millisecond
	queueCount    = 2
	// maxBatchBytes bounds a commit. The callers have less than 2 MiB on its way, so the rest is the broker's own work.
	maxBatchBytes = 16 << 20
)

// run is what one seed decides.
type run struct {
	ledger
	workload
	seed    uint64
	store   storeKind
	options mq.Options
	totals  *totals
	// plan decides the faults, and random what the callers do.
	plan, random *random
	// draining makes the senders stop and the consumers ack everything.
	draining atomic.Bool
}

// workload is how the callers behave.
type workload struct {
	mix []func(sender)
	// pace is about the time between two calls of a sender, and callTime about what a call takes.
	pace, callTime time.Duration
	diskTime       time.Duration // the most that a batch takes
	lease, backoff time.Duration
	retention      time.Duration

	topicCount                     int // of those that are sent to
	concurrency, fetchMax          int
	groupedPercent, failurePercent int
	classedPercent                 int // of the messages, that have a priority and a tenant
	limits                         mq.ConsumerGroupConfig
	bodySize                       func() int
	verdict                        func(group) error
}

func newRun(seed uint64, store storeKind, sum *totals) *run {
	r := &run{seed: seed, store: store, totals: sum, plan: newRandom(seed, 0), random: newRandom(seed, 1)}
	r.options = mq.Options{FlushInterval: flushInterval, MemoryBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler)}
	r.workload = workload{
		mix: chooseMix(r.plan), pace: 400 * time.Microsecond, callTime: 200 * time.Microsecond, diskTime: 200 * time.Microsecond,
		lease: time.Second, backoff: time.Millisecond, retention: pick(r.plan, -1, time.Second), topicCount: len(topics),
		concurrency: pick(r.plan, 1, 2, 4, 16), fetchMax: 8, groupedPercent: pick(r.plan, 10, 50, 90), failurePercent: pick(r.plan, 2, 10, 30),
		bodySize: func() int { return r.random.IntN(pick(r.random, 16, 16, 64, 1024)) },
		verdict:  func(group) error { return r.usualVerdict() },
	}
	r.classedPercent = pick(r.plan, 0, 5, 50, 100)
	if r.plan.oneIn(2) { // Senders outrun these rates, so that there is a backlog to overtake.
		r.limits = mq.ConsumerGroupConfig{
			RateLimit: pick(r.plan, 0, 0, 2000.0), TenantRateLimit: pick(r.plan, 0, 0, 1000.0), TenantConcurrency: pick(r.plan, 0, 1, 3),
		}
	}
	return r
}

// fail records a broken promise, for a caller that does not hold the lock.
func (r *run) fail(format string, args ...any) { r.with(func() { r.failf(format, args...) }) }

// check fails the run for an error, and reports whether there was none.
func (r *run) check(what string, err error) bool {
	if err != nil {
		r.fail("%s: %v", what, err)
	}
	return err == nil
}

func (r *run) ok() (ok bool) {
	r.with(func() { ok = r.failure == "" })
	return ok
}

// declare makes the topics, groups and subscriptions.
func (p *process) declare() error {
	for _, name := range topics {
		if _, err := p.broker.DeclareTopic(p.ctx, name, &mq.TopicConfig{Queues: queueCount, Retention: p.retention}); err != nil {
			return err
		}
	}
	for _, g := range groups {
		config := p.limits
		config.MaxAttempts, config.Backoff = 5, []time.Duration{p.backoff}
		if _, err := p.broker.DeclareConsumerGroup(p.ctx, g.name, &config); err != nil {
			return err
		}
	}
	for _, name := range topics {
		for _, g := range []group{pushGroup, simpleGroup} {
			c, err := p.broker.NewSimpleConsumer(p.ctx, g.String(), mq.Subscription{Topic: name}, nil)
			if err != nil {
				return err
			}
			if err := c.Close(); err != nil {
				return err
			}
		}
	}
	c, err := p.broker.NewPullConsumer(p.ctx, pullGroup.String(), mq.Subscription{Topic: topics[0]}, nil)
	if err != nil {
		return err
	}
	return c.Close()
}

// wallClock is a machine's clock, which runs on virtual time and can be set wrong.
type wallClock struct {
	clock.Clock
	wrongBy atomic.Int64
}

func newWallClock() *wallClock { return &wallClock{Clock: clock.System()} }

func (c *wallClock) Read() (int64, time.Duration) {
	wall, elapsed := c.Clock.Read()
	return wall + c.wrongBy.Load(), elapsed
}

func (c *wallClock) Uptime() time.Duration { return time.Hour + c.Elapsed() }

// stepClock sets a clock wrong, or right again.
func (r *run) stepClock(who string, c *wallClock) {
	const day = 24 * time.Hour
	var by time.Duration
	if c.wrongBy.Load() == 0 {
		by = pick(r.plan, 300*time.Millisecond, 5*time.Second, 10*time.Minute, 5*time.Hour, 400*day)
		by = pick(r.plan, by, -by)
	}
	r.with(func() {
		r.clockWrong = true
		r.logFault(who, "the clock is wrong by "+by.String())
		r.totals.add(clockSteps)
		c.wrongBy.Store(int64(by))
	})
}

// random is a seeded source that goroutines can share.
type random struct{ *rand.Rand }

type lockedSource struct {
	mu     sync.Mutex
	source *rand.PCG
}

func (s *lockedSource) Uint64() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.source.Uint64()
}

func newRandom(seed, stream uint64) *random {
	return &random{rand.New(&lockedSource{source: rand.NewPCG(seed, stream)})}
}

func (r *random) oneIn(n int) bool { return r.IntN(n) == 0 }

func (r *random) upTo(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d) + 1)) }

func pick[T any](r *random, choices ...T) T { return choices[r.IntN(len(choices))] }
