package mqtest

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/dispatch/scope"
)

const (
	// A wait for an idle broker yields the processor a number of times, and then polls at an interval.
	yields, pollInterval = 200, 200 * time.Microsecond
	// maxStartPolls is how long a push consumer that has work is given to have its Run begin.
	maxStartPolls = 1000
	// returnPolls is how long a handler or checker is given to return before Elapse takes it for blocked.
	returnPolls = 100
)

// The longest delay or lease still ends within what a count of nanoseconds can hold.
const firstYear, lastYear = 1971, 2150

func inRange(t time.Time) bool { return t.UTC().Year() >= firstYear && t.UTC().Year() <= lastYear }

// Now returns the time on the broker's clock.
func (b *Broker) Now() time.Time { return b.clock.Now() }

// Advance moves the clock, and returns once everything due has happened. It stops at each delay, tick, retry,
// lease and check on the way, and waits there for the push handlers and checkers that this sets off. So no time
// passes while one of them runs. If one does not return within [Options.Timeout], the test fails.
//
// It waits for the push consumers of RocketMQ clients too, until they have made no progress for 5 s.
func (b *Broker) Advance(d time.Duration) {
	b.tb.Helper()
	b.advance(d, true)
}

// Elapse is [Broker.Advance] for a test in which a handler or checker is blocked, for example to reach its
// timeout. It gives each at least 20 ms of real time to return, and then lets time pass without it.
func (b *Broker) Elapse(d time.Duration) {
	b.tb.Helper()
	b.advance(d, false)
}

// WaitIdle returns once running push consumers and checkers have done all that they can do now. It does not
// move the clock, and fails the test as [Broker.Advance] does.
func (b *Broker) WaitIdle() {
	b.tb.Helper()
	b.advance(0, true)
}

func (b *Broker) advance(d time.Duration, awaitRunning bool) {
	b.tb.Helper()
	if d < 0 || !inRange(b.Now().Add(d)) {
		b.tb.Fatalf("mqtest: the clock cannot move by %v; it goes forward, up to the year %d", d, lastYear)
	}
	clients := clientTimeout
	if !awaitRunning {
		clients = returnPolls * pollInterval
	}
	end := b.clock.Elapsed() + d
	for atEnd := false; ; {
		quiet := b.awaitClients(awaitRunning, &clients)
		if !quiet {
			b.failBusy()
		}
		if !quiet || atEnd {
			return
		}
		atEnd = !b.clock.RunNext(end)
	}
}

// clientTimeout is how long RocketMQ clients may go without progress. Some take 3 s to start.
const clientTimeout = 5 * time.Second

// awaitClients is awaitIdle, and waits for the clients of a gateway too. If they have used up their timeout, it
// sets that to zero and goes on without them, since what they are doing is not known.
func (b *Broker) awaitClients(awaitRunning bool, timeout *time.Duration) bool {
	var last int64
	for since := time.Now(); b.awaitIdle(awaitRunning); time.Sleep(pollInterval) {
		progress := b.relay.Engine().Activity(nil).Foreign
		switch {
		case progress == 0 && last == 0, progress != 0 && progress == b.stalledAt.Load():
			return true
		case progress != last:
			last, since = progress, time.Now()
		case time.Since(since) >= *timeout:
			*timeout = 0
			b.stalledAt.Store(progress)
			return true
		}
	}
	return false
}

// state is how far the broker is from being idle.
type state int

const (
	idle      state = iota
	expecting       // a wait that ends by itself, after a number of polls
	busy
)

// awaitIdle waits for the broker to be idle at the current time, and reports whether it is.
func (b *Broker) awaitIdle(awaitRunning bool) bool {
	var began time.Time
	for round := 0; ; round++ {
		state := b.state(awaitRunning, round-yields)
		switch {
		case state == idle:
			return true
		case b.clock.RunNext(0):
		case round < yields:
			runtime.Gosched()
		default:
			time.Sleep(pollInterval)
		}
		if round == yields {
			began = time.Now()
		} else if (state == busy && round > 2*yields || round > 2*maxStartPolls) && b.overdue(began) {
			return false
		}
	}
}

func (b *Broker) overdue(began time.Time) bool { return b.timeout > 0 && time.Since(began) > b.timeout }

// state takes the number of polls that this wait has had, which is negative while it yields.
func (b *Broker) state(awaitRunning bool, polls int) state {
	if b.Err() != nil {
		return idle
	}
	b.activity.mu.Lock()
	defer b.activity.mu.Unlock()
	a := b.relay.Engine().Activity(slices.Collect(maps.Keys(b.activity.checkers)))
	running, soon := b.activity.countRunning(polls >= 0 && !awaitRunning)
	if user := a.Alerting || a.Held > 0 || running > 0; a.Own || user && awaitRunning || a.Waiting && !user {
		return busy
	}
	soon = soon || a.Held > running && polls < returnPolls // one is about to start, or to report
	stuckMayReturn := b.activity.stuckMayReturn(polls >= 0)
	// A test often starts Run in a goroutine and goes straight on.
	for _, id := range a.Unstarted {
		soon = soon || b.activity.startPolls[id] < maxStartPolls
		if polls >= 0 {
			b.activity.startPolls[id]++
		}
	}
	if soon || stuckMayReturn {
		return expecting
	}
	return idle
}

func (b *Broker) failBusy() {
	b.tb.Helper()
	running := b.describeRunning()
	if len(running) == 0 {
		running = []string{"messages keep coming, or coming back without a delay"}
	}
	b.tb.Fatalf("mqtest: the broker has not come to rest after %v of real time. Still running:\n  %s\n%s",
		b.timeout, strings.Join(running[:min(len(running), shown)], "\n  "), b.Dump())
}

// Context returns the test's context, with the broker's clock in it. A guard of package dedup or sqldedup
// follows that clock from the first call that it gets with this context or with a handler's. So this is
// needed only for a guard that no handler calls first.
func (b *Broker) Context() context.Context { return scope.WithTestClock(b.tb.Context(), b.clock) }

// testClock lets the contexts of push handlers carry the clock to guards.
type testClock struct{ *clock.Fake }

func (c testClock) TestClock() *clock.Fake { return c.Fake }
