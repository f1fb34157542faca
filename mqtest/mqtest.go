// Package mqtest is a broker for tests: the real engine, in memory, on a clock that stands still.
//
//	b := mqtest.New(t, nil)
//	service := NewService(b.Broker)
//	...
//	b.Advance(time.Hour) // returns once the delays, retries and checks of that hour have happened
//
// A broker has no file, socket or shared state, so any number can run in parallel. Methods that fail the
// test do so with [testing.TB.Fatalf]: call them from the test's goroutine.
package mqtest

import (
	"cmp"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/relay"
	"github.com/pocketmq/mq/internal/rocketmq/strict"
	"github.com/pocketmq/mq/storage/memstore"
)

// Broker is an ordinary broker, with control over its time and its faults.
type Broker struct {
	*mq.Broker
	tb      testing.TB
	timeout time.Duration
	strict  bool

	clock    *clock.Fake
	relay    *relay.Relay
	faults   *faults
	activity *activity
	// stalledAt is the progress of RocketMQ clients when the clock last went on without them.
	stalledAt atomic.Int64
}

// Options configures a test's broker.
type Options struct {
	// Broker has the usual options. By default, the log goes to the test's.
	Broker *mq.Options
	// Start is what the clock shows at first. The default is the real time, to the second. The clock stays
	// within the years 1971 to 2150.
	Start time.Time
	// RealTime makes the clock also move by itself.
	RealTime bool
	// Timeout is how much real time the handlers and checkers of one instant get before the test fails.
	// The default is 10 s, and a negative value means no limit, as a debugger needs.
	Timeout time.Duration

	// Strict switches off what lets code pass here and fail on a real RocketMQ:
	//   - Topics and groups have to be declared. A topic has one type, by default Normal, and a group is
	//     unordered by default.
	//   - A body has 1 byte to 4 MiB, a message group up to 63 bytes, a delay up to 24 hours, and a lease
	//     10 s to 12 hours. A receive returns up to 32 messages.
	//   - A batch is for one topic, and a transaction has one message and a first check within an hour.
	//   - A priority needs a topic of the type Priority. There are no tenants, and a group has no limits.
	//   - An SQL filter has no "!=", and parentheses around what NOT negates.
	//   - Nothing is deduplicated. Reschedule, SendOnAck, HoldGroup and Nack are refused, and Postpone is a failure.
	Strict bool

	// Chaos is the share of messages, from 0 to 1, that are delivered once more after they have been acked.
	// A handler that is idempotent gives the same result with it as without.
	Chaos float64
	// Seed decides which those are, and the IDs. By default it is random, and is logged if a test with
	// Chaos fails.
	Seed uint64
}

// New starts a broker, which is closed when the test ends.
func New(tb testing.TB, opts *Options) *Broker {
	tb.Helper()
	var o Options
	if opts != nil {
		o = *opts
	}
	if o.Start.IsZero() {
		o.Start = time.Now().Truncate(time.Second)
	}
	o.Seed = cmp.Or(o.Seed, rand.Uint64())
	log := &testLog{out: tb.Output()}
	hooks := bridge.Get[mq.Broker, mq.Options]()
	config, err := hooks.Configure(o.Broker)
	switch {
	case err != nil:
		tb.Fatalf("mqtest: %v", err)
	case !(o.Chaos >= 0 && o.Chaos <= 1):
		tb.Fatalf("mqtest: Chaos is %v; it must be between 0 and 1", o.Chaos)
	case !inRange(o.Start):
		tb.Fatalf("mqtest: Start is %v; it must be within the years %d to %d", o.Start, firstYear, lastYear)
	}
	if o.Broker == nil || o.Broker.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(log, nil))
	}

	b := &Broker{tb: tb, timeout: cmp.Or(o.Timeout, 10*time.Second), strict: o.Strict, clock: clock.NewFake(o.Start)}
	b.clock.Live(o.RealTime)
	config.Clock, config.LongestSleep, config.Random = b.clock, math.MaxInt64/4, rand.New(rand.NewPCG(o.Seed, 0)).Uint64
	b.activity = newActivity()
	b.relay, err = relay.Open(memstore.New(), config)
	b.check(err)
	b.faults = newFaults(b.relay, func(r backend.Receipt) bool { return b.relay.Engine().Holds(r) }, o.Chaos, o.Seed)
	parts := bridge.Parts{
		Backend: trackingBackend{b.faults, b.activity}, Clock: testClock{b.clock}, Logger: config.Logger,
		OnChecker: b.activity.countChecker, OnStuck: b.activity.countStuck,
	}
	if o.Strict {
		parts.Backend = strict.Wrap(parts.Backend, b.clock)
	}
	b.Broker = hooks.Assemble(parts)

	tb.Cleanup(func() {
		if err := b.Close(); err != nil {
			tb.Errorf("mqtest: %v", err)
		}
		b.clock.Halt()
		log.close()
		if tb.Failed() && o.Chaos > 0 {
			tb.Logf("mqtest: to repeat this chaos, set Options.Seed to %d", o.Seed)
		}
	})
	return b
}

func (b *Broker) check(err error) {
	if err != nil {
		b.tb.Helper()
		b.tb.Fatalf("mqtest: %v", err)
	}
}

// testLog drops what a handler that outlives its test makes the broker log.
type testLog struct {
	mu  sync.Mutex
	out io.Writer
}

func (l *testLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.Write(p)
}

func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out = io.Discard
}
