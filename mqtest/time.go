package mqtest

import (
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"
)

const (
	// A wait for rest yields the processor a number of times, and then naps.
	yields, nap = 200, 200 * time.Microsecond
	// startNaps is how long a push consumer that has work is given to have its Run begin.
	startNaps = 1000
	// graceNaps is how long a handler or checker is given to return before Elapse takes it for blocked.
	graceNaps = 100
)

// The longest delay or lease still ends within what a count of nanoseconds can hold.
const firstYear, lastYear = 1971, 2150

func inRange(t time.Time) bool { return t.UTC().Year() >= firstYear && t.UTC().Year() <= lastYear }

// Now returns the time on the broker's clock.
func (b *Broker) Now() time.Time { return b.clock.Now() }

// Advance moves the clock, and returns once everything due has happened. It stops at each delay, retry, lease
// and check on the way, and waits there for the push handlers and checkers that this sets off. So no time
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

func (b *Broker) advance(d time.Duration, patient bool) {
	b.tb.Helper()
	if d < 0 || !inRange(b.Now().Add(d)) {
		b.tb.Fatalf("mqtest: the clock cannot move by %v; it goes forward, up to the year %d", d, lastYear)
	}
	clients := clientPatience
	if !patient {
		clients = graceNaps * nap
	}
	settled := true
	for end := b.clock.Elapsed() + d; settled; {
		settled = b.settleAll(patient, &clients)
		if settled && !b.clock.RunNext(end) {
			settled = b.settleAll(patient, &clients)
			if settled {
				return
			}
		}
	}
	b.failBusy()
}

// clientPatience is how long RocketMQ clients may go without progress. Some take 3 s to start.
const clientPatience = 5 * time.Second

// settleAll is settle, and waits for the clients of a gateway too. If they have used up their patience, it
// sets that to zero and goes on without them, since nobody can tell what they are doing.
func (b *Broker) settleAll(patient bool, patience *time.Duration) bool {
	var last int64
	for since := time.Now(); b.settle(patient); time.Sleep(nap) {
		progress := b.relay.Engine().Activity(nil).Foreign
		switch {
		case progress == 0 && last == 0, progress != 0 && progress == b.stalledAt.Load():
			return true
		case progress != last:
			last, since = progress, time.Now()
		case time.Since(since) >= *patience:
			*patience = 0
			b.stalledAt.Store(progress)
			return true
		}
	}
	return false
}

// state is how far the broker is from rest.
type state int

const (
	atRest    state = iota
	expecting       // a wait that ends by itself, after a number of naps
	busy
)

// settle waits for rest at the current time, and reports whether it came.
func (b *Broker) settle(patient bool) bool {
	var began time.Time
	for round := 0; ; round++ {
		state := b.state(patient, round-yields)
		switch {
		case state == atRest:
			return true
		case b.clock.RunNext(0):
		case round < yields:
			runtime.Gosched()
		default:
			time.Sleep(nap)
		}
		if round == yields {
			began = time.Now()
		} else if (state == busy && round > 2*yields || round > 2*startNaps) && b.overdue(began) {
			return false
		}
	}
}

func (b *Broker) overdue(began time.Time) bool { return b.timeout > 0 && time.Since(began) > b.timeout }

// state takes the number of naps that this wait has had, which is negative while it yields.
func (b *Broker) state(patient bool, naps int) state {
	if b.Err() != nil {
		return atRest
	}
	b.rest.mu.Lock()
	defer b.rest.mu.Unlock()
	a := b.relay.Engine().Activity(slices.Collect(maps.Keys(b.rest.checkers)))
	running, fresh := b.rest.running(naps >= 0 && !patient)
	if user := a.Alerting || a.Held > 0 || running > 0; a.Own || user && patient || a.Waiting && !user {
		return busy
	}
	fresh = fresh || a.Held > running && naps < graceNaps // one is about to start, or to report
	unwinding := b.rest.unwinding(naps >= 0)
	// A test often starts Run in a goroutine and goes straight on.
	for _, id := range a.Unstarted {
		fresh = fresh || b.rest.naps[id] < startNaps
		if naps >= 0 {
			b.rest.naps[id]++
		}
	}
	if fresh || unwinding {
		return expecting
	}
	return atRest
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
