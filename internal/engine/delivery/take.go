package delivery

import (
	"container/heap"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

const (
	// scanStep is how many messages one call may pass over before it lets others have the lock.
	scanStep = 2048
	// stepCount is that number for messages that each cause a write.
	stepCount = 128
	// maxReadyStreak is how many messages that were ready go out for each new one; see nextFresh.
	maxReadyStreak = 16
)

// Request asks for leases.
type Request struct {
	Holder     uint64
	HolderName string // for trace events
	// Call, unless zero, numbers a receive that may need several Takes. They go on with one another's runs in a lane.
	Call         uint64
	Filter       int // the holder's, as an index into Policy.Filters
	Max, PerLane int
	MaxBytes     int // the size at which to stop, whatever Max is
	// Until is when the leases end. With zero they last until they are settled or the process ends.
	Until int64
	// KeepsLane makes a lease that is revoked pause its lane, until it is settled or its holder ends.
	KeepsLane bool
	// Elsewhere says that the holder's handlers cannot be what has crashed the broker, nor crash it next.
	Elsewhere bool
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

// Take appends leases to out until it has req.Max. It may stop early while MayHaveWork is still true, and
// leave a failed probe.
func (s *State) Take(req Request, out []Lease) []Lease {
	if s.clearing.running {
		return out
	}
	s.beginTake(req.Call)
	defer func() { s.current = topiclog.Message{} }()
	for budget, size := scanStep, 0; len(out) < req.Max && size < req.MaxBytes && budget > 0 && s.limits.admits(s); {
		e := s.resumeRun()
		if e == nil && s.interrupted.token == 0 {
			e = s.next(req.Filter, &budget)
		}
		if e == nil {
			break
		}
		if s.isPaused(e.lane) {
			e.phase = paused
			budget--
			continue
		}
		suspect := req.Until == 0 && s.isSuspect(e, &req)
		if suspect && len(out) > 0 { // it goes out by itself
			s.putBack(e)
			break
		}
		if l := e.lane; l != nil && l.takeNumber != s.takeNumber {
			if n := min(req.PerLane, req.Max-len(out)); n > 1 && !s.runLoaded(l, n) {
				s.putBack(e)
				break
			}
			l.takeNumber, l.quota = s.takeNumber, req.PerLane
		}
		for e != nil {
			m := &s.current
			if !s.prepare(e) {
				if e.before() == nil {
					s.putBack(e)
				} else {
					s.interruptRun(e.before())
				}
				return out
			}
			if e.before() != nil && !s.limits.allows(m.Payload, s) {
				break
			}
			deliverable := !s.mayNotMatch(m.Seq) || s.offer(e, req.Filter, m)
			if deliverable && s.policy.DedupWindow > 0 {
				deliverable = s.checkDuplicates(e, *m)
			}
			if !deliverable {
				budget--
				break
			}
			e.original = !m.Payload.Has(record.OnlyFor)
			s.lease(e, &req, m.Payload)
			out = append(out, Lease{Message: *m, Token: e.token, Attempt: e.attempts + 1, Lane: e.laneKey(), Suspect: suspect})
			size += len(m.Payload)
			if suspect {
				req.Max = 1
			}
			if e.lane == nil {
				break
			}
			e.lane.quota--
			if len(out) == req.Max || size >= req.MaxBytes {
				break
			}
			e = s.successor(e)
		}
	}
	return out
}

// prepare brings current to an entry's message. It reports false if that, or what checkDuplicates needs, is not in memory.
func (s *State) prepare(e *entry) bool {
	m := &s.current
	if m.Payload == nil || m.Seq != e.ref.Seq() {
		if !s.loaded(e.ref) {
			return false
		}
		var ok bool
		*m, ok = s.message(e.ref)
		if !ok {
			return false
		}
	}
	if s.policy.DedupWindow <= 0 || !m.Payload.Has(record.Keys) {
		return true
	}
	seq, hash := m.Seq, s.fingerprint(*m)
	return s.journal.Probe(func() {
		s.log.Get(seq)
		s.shared.Marks.Find(s.id, hash[:])
	})
}

// next picks the message to lease. Retries take turns with the others, however quickly they come back. A
// negative budget says that data is missing, and nothing else goes ahead of that.
func (s *State) next(filter int, budget *int) *entry {
	if s.byClass() {
		return s.nextByClass(filter, budget)
	}
	if e := s.ready.first; e != nil && e.unused {
		s.ready.remove(e)
		e.unused = false
		return e
	}
	if s.HasUnclaimed() {
		if e := s.claim(filter, budget); e != nil {
			return e
		}
	}
	if *budget < 0 {
		return nil
	}
	if s.nextDue != Never && s.retries.len < activateStep {
		if loaded := s.activateDue(s.now()); !loaded {
			return nil
		}
	}
	if s.retries.len == 0 || s.retried {
		e := s.nextFresh(budget)
		if *budget < 0 {
			return nil
		}
		s.retried = false
		if e != nil {
			return e
		}
	}
	e := s.retries.first
	if e != nil {
		s.retries.remove(e)
		s.retried = true
	}
	return e
}

// nextFresh prefers messages that are ready to new ones, up to maxReadyStreak in a row. One that has come back from the
// store ends the streak, so a lane that is catching up gets at most every other turn while new messages wait.
func (s *State) nextFresh(budget *int) *entry {
	if s.ready.len == 0 || s.readyStreak >= maxReadyStreak {
		e := s.scan(budget)
		if *budget < 0 {
			return nil
		}
		s.readyStreak = 0
		if e != nil {
			return e
		}
	}
	e := s.ready.first
	if e != nil {
		s.ready.remove(e)
		s.readyStreak++
		if e.reloaded {
			s.readyStreak = maxReadyStreak
		}
	}
	return e
}

func (s *State) lease(e *entry, req *Request, p record.Payload) {
	s.shared.Token = max(s.shared.Token+1, 1) // Zero stands for no lease.
	e.phase, e.holder, e.token, e.deadline = leased, req.Holder, s.shared.Token, deadline{}
	e.keepsLane, e.freeRetry = req.KeepsLane, false
	s.leasedCopy = !e.original || s.leasedCopy && s.leased > 0
	s.leased++
	s.counters.Delivered++
	s.aheadLeft = max(s.aheadLeft-1, 0)
	e.priority = 0
	if p.Has(record.Priority) {
		e.priority = uint8(min(uint64(p.Number(record.Priority)), record.MaxPriority))
	}
	s.limits.spend(e, p, s)
	if s.policy.Trace {
		s.Trace(e.ref.Seq(), mqtype.TraceEvent{Kind: mqtype.TraceDelivered, Attempt: e.attempts + 1, Consumer: req.HolderName})
		s.MustSave()
	}
	if req.Until == 0 {
		e.size = uint32(len(p))
		return
	}
	e.deadline = s.after(req.Until - s.now())
	s.traffic.deliverLease(e, len(p))
	heap.Push(&s.timed, e)
	s.persist(e)
}

// beginTake numbers a Take. Those without a call count down from the top, where no call's number lies.
func (s *State) beginTake(call uint64) {
	s.takeNumber = call
	if call == 0 {
		s.takes++
		s.takeNumber = ^s.takes
	}
}

// runEnd is the last lease of a run in a lane that has stopped for want of data. Its token is zero if there is none.
type runEnd struct {
	takeNumber, token uint64
	ref               Ref
}

func (s *State) interruptRun(last *entry) {
	s.interrupted = runEnd{s.takeNumber, last.token, last.ref}
}

// resumeRun returns the next message of an interrupted run, if that was this call's and its leases still hold.
func (s *State) resumeRun() *entry {
	end := s.interrupted
	if end.token == 0 {
		return nil
	}
	s.interrupted = runEnd{}
	last := s.active[end.ref]
	if end.takeNumber != s.takeNumber || last == nil || last.phase != leased || last.token != end.token {
		return nil
	}
	if last.after() != nil && last.after().phase != waiting || s.isPaused(last.lane) {
		return nil
	}
	return s.successor(last)
}
