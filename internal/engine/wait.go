package engine

import (
	"context"
	"time"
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
}

type sleeper struct {
	woken chan struct{}
	index int // in sleepers
}

func (w *waitState) enqueue(m *member) {
	if m.queued {
		return
	}
	if m.queued = true; w.first == nil {
		w.first = m
	} else {
		w.last.next = m
	}
	w.last = m
}

func (w *waitState) dequeue(m *member) {
	var previous *member
	for link := &w.first; m.queued; previous, link = *link, &(*link).next {
		if *link == m {
			if w.last == m {
				w.last = previous
			}
			*link, m.next, m.queued = m.next, nil, false
			return
		}
	}
}

func (w *waitState) wake() {
	last := len(w.sleepers) - 1
	w.sleepers[last].woken <- struct{}{}
	w.sleepers = w.sleepers[:last]
	w.waking++
}

func (w *waitState) wakeAll() {
	for len(w.sleepers) > 0 {
		w.wake()
	}
}

// notify makes sure that somebody will look at the subscription, if it may have work.
func (s *subscription) notify() {
	if s.pollers.raise(); len(s.members) == 0 || s.def.Pull || s.halted() || !s.MayHaveWork() {
		return
	}
	covered := false
	for _, m := range s.members {
		if !m.consumer.paused {
			m.consumer.enqueue(m)
			covered = covered || m.consumer.waking > 0
		}
	}
	for i := 0; i < len(s.members) && !covered; i++ {
		s.turn = (s.turn + 1) % len(s.members)
		if c := s.members[s.turn].consumer; len(c.sleepers) > 0 && !c.paused {
			c.wake()
			return
		}
	}
}

// passOn is called by a woken receiver that leaves: other subscriptions may have counted on it.
func (c *consumer) passOn() {
	for m := c.first; m != nil && c.waking == 0; m = m.next {
		m.subscription.notify()
	}
}

// sleep lets go of the lock until the receiver is woken, ctx ends or timeout fires, which it reports.
func (c *consumer) sleep(ctx context.Context, timeout <-chan time.Time) (timedOut bool) {
	var s *sleeper
	if n := len(c.spare); n > 0 {
		s, c.spare = c.spare[n-1], c.spare[:n-1]
	} else {
		s = &sleeper{woken: make(chan struct{}, 1)}
	}
	s.index, c.sleepers = len(c.sleepers), append(c.sleepers, s)

	c.engine.mu.Unlock()
	woken := false
	select {
	case <-s.woken:
		woken = true
	case <-ctx.Done():
	case <-timeout:
		timedOut = true
	}
	c.engine.lock()

	if !woken && len(s.woken) > 0 {
		<-s.woken
		woken = true
	}
	if woken {
		c.waking--
	} else {
		last := c.sleepers[len(c.sleepers)-1]
		c.sleepers[s.index], last.index = last, s.index
		c.sleepers = c.sleepers[:len(c.sleepers)-1]
	}
	c.spare = append(c.spare, s)
	return timedOut
}
