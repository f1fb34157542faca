package engine

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
)

// Receivers are woken one at a time: each, once it has taken its share, wakes the next if work is left.
// So a message costs one wake-up however many wait, and while the processors are busy with handlers,
// few are woken at all.

// waitState is how a consumer's receivers find work.
type waitState struct {
	first, last *member    // the members that may have work, in turn
	sleepers    []*sleeper // the last is woken first, since its stack is still warm
	spare       []*sleeper
	waking      int // receivers that have been woken and have yet to run
	spinner

	ready        signal // raised when a member is queued, or all sleepers are woken
	readyWaiters int
}

// spinner lets one receiver yield the processor for a few microseconds before it sleeps. Under steady
// load that spares most wake-ups, and keeps consumers off the processor that the senders are using.
// Each spin that finds nothing doubles the number of sleeps until the next.
type spinner struct {
	spinning      *sleeper // it is woken first
	misses, skips int
}

const spinYields = 200

func (l *spinner) begin(s *sleeper) bool {
	if l.spinning == nil {
		l.skips--
		if l.skips < 0 {
			l.spinning = s
		}
	}
	return l.spinning == s
}

func (l *spinner) end(found bool) {
	l.misses = min(l.misses+1, 8)
	if found {
		l.misses = 1
	}
	l.skips = 1<<l.misses - 2
}

type sleeper struct {
	woken chan struct{}
	index int // in sleepers
}

func (w *waitState) enqueue(m *member) {
	if m.queued {
		return
	}
	w.ready.raise()
	m.queued, m.previous = true, w.last
	if w.last == nil {
		w.first = m
	} else {
		w.last.next = m
	}
	w.last = m
}

func (w *waitState) dequeue(m *member) {
	if !m.queued {
		return
	}
	if m.previous == nil {
		w.first = m.next
	} else {
		m.previous.next = m.next
	}
	if m.next == nil {
		w.last = m.previous
	} else {
		m.next.previous = m.previous
	}
	m.previous, m.next, m.queued = nil, nil, false
}

func (w *waitState) wake() {
	s := cmp.Or(w.spinning, w.sleepers[len(w.sleepers)-1])
	w.remove(s)
	s.woken <- struct{}{}
	w.waking++
}

func (w *waitState) remove(s *sleeper) {
	last := w.sleepers[len(w.sleepers)-1]
	w.sleepers[s.index], last.index = last, s.index
	w.sleepers = w.sleepers[:len(w.sleepers)-1]
	if w.spinning == s {
		w.spinning = nil
	}
}

func (w *waitState) wakeAll() {
	w.ready.raise()
	for len(w.sleepers) > 0 {
		w.wake()
	}
}

// notify makes sure that somebody will look at the subscription, if it may have work.
func (s *subscription) notify() {
	s.pollers.raise()
	if len(s.members) == 0 || s.def.Pull || s.halted() {
		return
	}
	forAll := s.MayHaveWork()
	if !forAll && !s.HasUnclaimed() {
		return
	}
	covered := false
	var lingering *consumer
	for _, m := range s.members {
		if !m.consumer.paused && (forAll || m.mayHaveWork()) {
			m.consumer.enqueue(m)
			covered = covered || m.consumer.waking > 0
			if len(m.consumer.sleepers) > 0 && m.consumer.lingers() {
				lingering = m.consumer
			}
		}
	}
	if lingering != nil && !covered { // Its batch is filled before another consumer begins one.
		lingering.wake()
		return
	}
	for i := 0; i < len(s.members) && !covered; i++ {
		s.turn = (s.turn + 1) % len(s.members)
		if m := s.members[s.turn]; m.queued && len(m.consumer.sleepers) > 0 && !m.consumer.paused {
			m.consumer.wake()
			return
		}
	}
}

func (s *subscription) HasReceiver() bool {
	return !s.halted() && slices.ContainsFunc(s.members, func(m *member) bool {
		return !m.consumer.paused && len(m.consumer.sleepers)+m.consumer.waking+m.consumer.readyWaiters > 0
	})
}

// wakeNext is called by a woken receiver that leaves: other subscriptions may have counted on it.
func (c *consumer) wakeNext() {
	for m := c.first; m != nil && c.waking == 0; m = m.next {
		if len(c.sleepers) > 0 || len(m.subscription.members) > 1 {
			m.subscription.notify()
		}
	}
}

// sleepMayUnlock lets go of the lock until the receiver is woken, ctx ends or timeout fires, which it reports.
func (c *consumer) sleepMayUnlock(ctx context.Context, timeout <-chan time.Time) (timedOut bool) {
	var s *sleeper
	if n := len(c.spare); n > 0 {
		s, c.spare = c.spare[n-1], c.spare[:n-1]
	} else {
		s = &sleeper{woken: make(chan struct{}, 1)}
	}
	s.index = len(c.sleepers)
	c.sleepers = append(c.sleepers, s)
	spins := c.spinner.begin(s)

	c.engine.unlock()
	for i := 0; spins && i < spinYields && len(s.woken) == 0; i++ {
		runtime.Gosched()
	}
	found, woken := len(s.woken) > 0, false
	select {
	case <-s.woken:
		woken = true
	case <-ctx.Done():
	case <-timeout:
		timedOut = true
	}
	c.engine.lock()
	if spins {
		c.spinner.end(found)
	}

	if !woken && len(s.woken) > 0 {
		<-s.woken
		woken = true
	}
	if woken {
		c.waking--
	} else {
		c.remove(s)
	}
	c.spare = append(c.spare, s)
	return timedOut
}

// Ready wakes all who wait in it, since none of them need come for the message.
func (dl *delivering) Ready(ctx context.Context, id backend.ConsumerID) error {
	return dl.read(ctx, func() error {
		c, err := dl.findConsumer(id)
		if err != nil {
			return err
		}
		if c.Kind == backend.Pull {
			return c.awaitPollable(ctx)
		}
		c.readyWaiters++
		defer func() { c.readyWaiters-- }()
		for err == nil && c.first == nil && c.closedOrErr() == nil {
			err = dl.awaitSignal(ctx, &c.ready)
		}
		return err
	})
}
