package delivery

import (
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/internal/topiclog"
)

// Standing is where a message is in its life, as far as a State can tell.
type Standing int

// The standings. A State says Done of whatever it has passed and is done with. It tells its host of the other
// endings, so their numbers are stored.
const (
	Unwanted Standing = iota
	Ready
	Blocked
	InFlight
	Retrying
	Held
	Done
	GivenUp Standing = 7
	Skipped Standing = 8
)

// UnderWay reports whether the subscription has yet to finish the message.
func (s Standing) UnderWay() bool { return Unwanted < s && s < Done }

// Status is what is known of one message.
type Status struct {
	Standing Standing
	Attempts int    // that have failed
	Reason   string // of the last failure
	Due      int64  // the end of a timed lease or a backoff
	Holder   uint64
}

// passed reports whether the subscription has taken a message up, or is never going to.
func (s *State) passed(m topiclog.Message) bool {
	return m.Seq < s.cursor || m.Offset < s.queue(m.Queue).floor
}

func (s *State) parkedCount() int64 { return s.Pending() - int64(len(s.hot)) - s.retrying - s.held }

// Status returns what is known of a message. Call Expire first.
func (s *State) Status(m topiclog.Message) Status {
	if e := s.hot[RefOf(m)]; e != nil {
		standing := [...]Standing{waiting: Blocked, ready: Ready, leased: InFlight, twinned: Blocked, detained: Blocked}[e.phase]
		return Status{standing, e.attempts, e.reason, s.dueOf(e.deadline), e.holder}
	}
	if value, ok := s.journal.Get(s.key(keys.Cold, RefOf(m))); ok {
		h, _, _ := decodeHistory(value)
		h.due = s.dueOf(h.deadline)
		switch {
		case h.due == Never:
			return Status{Standing: Held, Attempts: h.attempts, Reason: h.reason}
		case h.due != unclaimed && h.due > s.host.Now():
			return Status{Standing: Retrying, Attempts: h.attempts, Reason: h.reason, Due: h.due}
		}
		return Status{Standing: Ready, Attempts: h.attempts, Reason: h.reason}
	}
	if l, _, _ := s.findParked(parkedFinder{}, m); l != nil {
		return Status{Standing: Blocked}
	}
	switch {
	case s.passed(m):
		return Status{Standing: Done}
	case !s.Takes(m):
		return Status{Standing: Unwanted}
	case s.findLane(laneKey(s.policy.Order, m)).busy():
		return Status{Standing: Blocked}
	}
	return Status{Standing: Ready}
}

// Owes reports whether the subscription has yet to finish a message.
func (s *State) Owes(m topiclog.Message) bool {
	if !s.passed(m) {
		return s.Takes(m)
	}
	return s.queue(m.Queue).pending > 0 && s.Status(m).Standing.UnderWay()
}

// MayOwe is false only if the subscription is done with the message at seq. It seldom reads anything.
func (s *State) MayOwe(seq uint64) bool {
	if seq >= s.doneBelow && s.doneBelowAt != s.host.Now() {
		s.doneBelow, s.doneBelowAt = s.Oldest(), s.host.Now()
	}
	return seq >= s.doneBelow
}

func (l *lane) busy() bool { return l != nil && (l.blocked || l.hot > 0) }

// HandlerBlocks reports whether a message is with a handler, for whose return the rest of its lane must wait.
func (s *State) HandlerBlocks(m topiclog.Message) bool {
	e := s.hot[RefOf(m)]
	return e != nil && e.phase == leased && e.due == 0 && e.lane != nil
}

// Forget finishes a message without a delivery, and reports whether it was unfinished. If the cursor has
// yet to reach it, it must be removed from the log at once.
func (s *State) Forget(m topiclog.Message) bool {
	ref := RefOf(m)
	if !s.passed(m) {
		wanted := s.Takes(m)
		if wanted && m.Seq < s.counted {
			s.queue(m.Queue).ahead--
		}
		return wanted
	}
	if s.queue(m.Queue).pending == 0 {
		return false
	}
	e := s.hot[ref]
	if e == nil && s.retrying+s.held > 0 {
		e = s.thaw(ref)
	}
	if e == nil {
		return s.parkedCount() > 0 && s.forgetParked(m)
	}
	switch e.phase {
	case leased:
		s.revoke(e)
		s.unlease(e)
	case ready:
		s.listOf(e).remove(e)
	}
	s.finish(e)
	s.host.MustSave()
	return true
}

func (s *State) forgetParked(m topiclog.Message) bool {
	l, segment, i := s.findParked(parkedFinder{}, m)
	if l == nil {
		return false
	}
	s.cut(l, segment, i, i+1)
	s.queues[m.Queue].pending--
	s.finished(m.Seq)
	return true
}

// maxSkipped is the most messages under way whose skipping is noted one by one.
const maxSkipped = 1 << 16

// SkipPending precedes a Reset to a sequence number. It tells the host of the messages under way that lie before that,
// and reports false instead if there are too many.
func (s *State) SkipPending(below uint64) bool {
	if s.Pending() > maxSkipped {
		return false
	}
	refs := slices.Concat(slices.Collect(maps.Keys(s.hot)), s.coldRefs(0, maxSkipped), s.parkedRefs())
	slices.Sort(refs)
	for _, ref := range refs {
		if ref.Seq() < below {
			s.host.Ended(ref.Seq(), Status{Standing: Skipped})
		}
	}
	return true
}

// ResetQueue forgets what is under way in one queue, which goes on from an offset. No message at or
// above that offset lies before seq.
func (s *State) ResetQueue(id int, offset int64, seq uint64) {
	for _, ref := range s.Unfinished(0, s.log.End().Seq) {
		if ref.queue() != id {
			continue
		}
		if m, ok := s.message(ref); ok {
			s.Forget(m)
			s.host.Ended(m.Seq, Status{Standing: Skipped})
		}
	}
	s.queue(id).floor, s.cursor = offset, min(s.cursor, seq)
	s.forgetCount()
	s.host.MustSave()
}

// Commit finishes all below the given offsets, by queue, for a subscription that leases nothing.
func (s *State) Commit(floors map[int]int64) {
	maps.DeleteFunc(floors, func(id int, floor int64) bool { return floor <= s.queue(id).floor })
	if len(floors) == 0 {
		return
	}
	acked := s.counters.Acked
	walk := s.counted > s.cursor || !s.uniform()
	if walk {
		s.countCommitted(maps.Clone(floors))
	}
	for id, floor := range floors {
		if !walk {
			s.counters.Acked += floor - s.queue(id).floor
		}
		s.queue(id).floor = floor
	}
	s.score(acked - s.counters.Acked)
	s.host.MustSave()
}

// countCommitted moves what is about to be committed from the census to the counters. It empties floors.
func (s *State) countCommitted(floors map[int]int64) {
	from := s.log.SeekOffsets(func(id int) int64 {
		if _, rises := floors[id]; rises {
			return s.queue(id).floor
		}
		return Never
	})
	for m := range s.log.Between(max(from, s.cursor), Never) {
		if m.Offset < floors[m.Queue] && s.awaits(m) {
			if s.counters.Acked++; m.Seq < s.counted {
				s.queue(m.Queue).ahead--
			}
		}
		if m.Offset+1 >= floors[m.Queue] {
			delete(floors, m.Queue)
		}
		if len(floors) == 0 {
			return
		}
	}
}

// Floor returns the offset from which a queue goes on.
func (s *State) Floor(id int) int64 { return s.queue(id).floor }

// Pulled counts deliveries to a pull consumer.
func (s *State) Pulled(n, bytes int) {
	s.counters.Delivered += int64(n)
	s.traffic.deliver(n, bytes)
}

// SentBack counts a failure that a pull consumer has reported.
func (s *State) SentBack(dead bool) {
	s.score(+2) // Its offset is committed too, which counts as an ack.
	if dead {
		s.counters.DeadLettered++
		s.traffic.DeadLettered++
	} else {
		s.counters.Retried++
		s.traffic.Retried++
	}
	s.host.MustSave()
}
