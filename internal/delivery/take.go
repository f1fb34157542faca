package delivery

import (
	"container/heap"

	"github.com/pocketmq/mq/internal/topiclog"
	"github.com/pocketmq/mq/internal/trace"
)

const (
	// scanStep is how many messages one call may pass over before it lets others have the lock.
	scanStep = 2048
	// debtLimit is how many messages that were ready go out for each new one; see next.
	debtLimit = 16
)

// Request asks for leases.
type Request struct {
	Holder       uint64
	Max, PerLane int
	MaxBytes     int // the size at which to stop, whatever Max is
	// Until is when the leases end. With zero they last until they are settled or the process ends.
	Until int64
	// KeepsLane makes a lease that is revoked occupy its lane, until it is settled or its holder ends.
	KeepsLane bool
}

// Lease is one delivery of a message.
type Lease struct {
	topiclog.Message
	Token   uint64
	Attempt int
	Lane    string // empty if the message waits for no other
	// Suspect is set if Start must succeed before a handler may run.
	Suspect bool
}

// Take appends leases to out until it has req.Max. It may stop early while MayHaveWork is still true.
func (s *State) Take(req Request, out []Lease) []Lease {
	s.round++
	defer func() { s.seen = topiclog.Message{} }()
	for budget, size := scanStep, 0; len(out) < req.Max && size < req.MaxBytes && budget > 0; {
		e := s.next(&budget)
		if e == nil {
			break
		}
		if s.isOccupied(e.lane) {
			e.phase = detained
			budget--
			continue
		}
		suspect := req.Until == 0 && (e.ref.Seq() < s.suspectBelow || e.suspect || e.crashes > 0)
		if suspect && len(out) > 0 { // it goes out by itself
			s.ready.pushFront(e)
			e.unused = true
			break
		} else if suspect {
			req.Max = 1
		}
		if l := e.lane; l != nil && l.round != s.round {
			l.round, l.room = s.round, req.PerLane
		}
		for e != nil {
			m := &s.seen
			if m.Payload == nil || m.Seq != e.ref.Seq() {
				var ok bool
				if *m, ok = s.message(e.ref); !ok {
					return out
				}
			}
			if s.policy.DedupWindow > 0 && !s.screen(e, *m) {
				budget--
				break
			}
			s.lease(e, &req, len(m.Payload))
			out = append(out, Lease{Message: *m, Token: e.token, Attempt: e.attempts + 1, Lane: e.laneKey(), Suspect: suspect})
			size += len(m.Payload)
			if e.lane == nil {
				break
			}
			if e.lane.room--; len(out) == req.Max || size >= req.MaxBytes {
				break
			}
			e = s.successor(e)
		}
	}
	return out
}

// next picks the message to lease. Those that are ready go before new ones, but run up a debt as they
// do: one that has come back from the store pays it in full. A wave of retries, or a lane that is
// catching up, thus gets at most every other delivery while new messages wait.
func (s *State) next(budget *int) *entry {
	if e := s.ready.first; e != nil && e.unused {
		s.ready.remove(e)
		e.unused = false
		return e
	}
	if s.nextDue != Never && s.ready.len < wakeStep {
		s.wakeDue(s.host.Now())
	}
	if s.ready.len == 0 || s.debt >= debtLimit {
		s.debt = 0
		if e := s.scan(budget); e != nil {
			return e
		}
	}
	e := s.ready.first
	if e != nil {
		s.ready.remove(e)
		if s.debt++; e.stale {
			s.debt = debtLimit
		}
	}
	return e
}

// scan moves the cursor until it has passed a message that can be leased.
func (s *State) scan(budget *int) *entry {
	for ; *budget > 0; *budget-- {
		if !s.peek(&s.seen) {
			break
		}
		if !s.pass(&s.seen) {
			continue
		}
		if e := s.admit(&s.seen); e != nil {
			return e
		}
	}
	return nil
}

// peek reads the message at the cursor.
func (s *State) peek(m *topiclog.Message) bool {
	ok := s.log.ReadNext(s.cursor, m)
	if !ok {
		m.Seq = s.log.End().Seq
	}
	barrier := s.barrier()
	if to := min(m.Seq, barrier); to > s.cursor {
		s.crossGap(to)
	}
	return ok && m.Seq < barrier
}

// crossGap moves the cursor over messages that the log no longer holds.
func (s *State) crossGap(to uint64) {
	if s.cursor = to; to > s.log.Start().Seq {
		for id, offset := range s.log.TallyAt(to).Offsets {
			s.queue(id).floor = max(s.queue(id).floor, offset)
		}
	}
}

// pass moves the cursor over m, and reports whether m is now pending.
func (s *State) pass(m *topiclog.Message) bool {
	q := s.queue(m.Queue)
	wanted := m.Offset >= q.floor && s.Wants(m.Payload)
	s.cursor, q.floor = m.Seq+1, max(q.floor, m.Offset+1)
	if !wanted {
		s.finished(m.Seq)
		return false
	}
	if q.pending++; m.Seq < s.counted {
		q.ahead--
	}
	return true
}

// SkipUnwanted moves the cursor over a bounded number of messages that are not for this subscription.
// It reports whether there may be more.
func (s *State) SkipUnwanted() (more bool) {
	var m topiclog.Message
	for range scanStep {
		if !s.peek(&m) || s.awaits(m) {
			return false
		}
		s.pass(&m)
	}
	return true
}

// Reclaim gives a holder an untimed lease under the token that it has had, if the message could be leased now.
func (s *State) Reclaim(m topiclog.Message, req Request, token uint64) {
	if m.Seq > s.cursor+suspectHorizon {
		return // no delivery had come that far
	}
	s.round++
	for budget := suspectHorizon; s.cursor <= m.Seq && budget > 0; {
		e := s.scan(&budget)
		if e == nil {
			break
		}
		s.ready.push(e)
	}
	s.seen = topiclog.Message{}
	if e := s.hot[RefOf(m)]; e != nil && e.phase == ready {
		s.ready.remove(e)
		if e.unused = false; s.policy.DedupWindow <= 0 || s.screen(e, m) {
			s.lease(e, &req, len(m.Payload))
			e.token = token
		}
	}
}

func (s *State) lease(e *entry, req *Request, size int) {
	e.phase, e.holder, e.token, e.due = leased, req.Holder, s.host.NewToken(), req.Until
	e.keepsLane = req.KeepsLane
	s.leased++
	s.counters.Delivered++
	s.note(e, trace.Delivered, e.attempts+1, "")
	if e.due == 0 {
		e.size = uint32(size)
		return
	}
	s.traffic.deliver(1, size)
	heap.Push(&s.timed, e)
	s.persist(e)
}
