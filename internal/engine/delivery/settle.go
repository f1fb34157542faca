package delivery

import (
	"cmp"
	"container/heap"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pocketmq/mq/mqtype"
)

func (s *State) leasedAs(ref Ref, token uint64) *entry {
	if e := s.active[ref]; e != nil && e.phase == leased && e.token == token && (e.due == 0 || s.dueOf(e.deadline) > s.now()) {
		return e
	}
	return nil
}

// HasLease reports whether a lease is in force.
func (s *State) HasLease(ref Ref, token uint64) bool { return s.leasedAs(ref, token) != nil }

// HolderOf returns who has a lease, or zero if it is not in force.
func (s *State) HolderOf(ref Ref, token uint64) uint64 {
	if e := s.leasedAs(ref, token); e != nil {
		return e.holder
	}
	return 0
}

// Settle applies an outcome, unless the lease is no longer in force. It also returns the message's
// lane, whose next message may now be on its way. Call Expire first.
func (s *State) Settle(ref Ref, token uint64, o Outcome) (lane string, ok bool) {
	e := s.leasedAs(ref, token)
	if e == nil {
		s.endRevoked(token)
		return "", false
	}
	lane = e.laneKey()
	switch o.Verdict {
	case Ack:
		s.counters.Acked++
		s.score(-1)
		s.trace(e, mqtype.TraceAcked, e.attempts+1, "")
		s.ended(ref.Seq(), Status{Stage: Done}, o.Result)
		if o.Result != "" {
			s.SetEnding(ref.Seq(), Status{Stage: Done}, o.Result)
		}
		if !e.original {
			for _, m := range s.originals(ref.Seq()) { // They may outlast their copy, if another group needs them.
				s.SetEnding(m.Seq, Status{Stage: Done}, o.Result)
			}
		}
		if set := e.dedup; set != nil && s.policy.DedupWindow > 0 {
			s.shared.Marks.Put(s.id, set.hash[:], set.id[:], s.now(), int64(s.policy.DedupWindow))
			s.report.Marked = true
			s.MustSave()
		}
		s.unlease(e)
		s.finish(e)
	case Extend:
		if e.due != 0 {
			e.deadline = s.after(int64(o.Delay))
			heap.Fix(&s.timed, e.heapAt)
			s.persist(e)
		}
	case Release:
		s.trace(e, mqtype.TraceReturned, e.attempts+1, "")
		s.takeBack(e)
		s.requeue(e)
	case Unused:
		s.counters.Delivered--
		e.size = 0
		s.limits.refund(e)
		s.takeBack(e)
		s.requeue(e)
		if e.phase == ready {
			s.listOf(e).remove(e)
			s.putBack(e)
		}
	default:
		s.takeBack(e)
		e.crashes, e.suspect = 0, false // its handler returned
		s.fail(e, o)
	}
	return lane, true
}

var expired = Outcome{Verdict: RetryAfter, Reason: "the lease expired"}

// Expire does a bounded share of the work that no consumer asks for. Above all, it ends the timed leases that have run
// out. Each spends an attempt and is ready again at once.
func (s *State) Expire() {
	if s.clearing.running {
		s.clear()
	}
	s.retryDeadLetters()
	s.limits.expire(s)
	for n := 0; n < stepCount && len(s.timed) > 0 && s.timed[0].due <= s.now(); n++ {
		e := s.timed[0]
		if due := s.dueOf(e.deadline); due > e.due {
			e.due = due
			heap.Fix(&s.timed, 0)
			continue
		}
		s.takeBack(e)
		s.fail(e, expired)
	}
}

// hasDueWork reports whether Expire has more to do now.
func (s *State) hasDueWork() bool {
	return s.clearing.running || s.deadPending.len > 0 && s.deadPendingDue <= s.now() || len(s.timed) > 0 && s.timed[0].due <= s.now()
}

// LeaseInfo is a lease that is in force.
type LeaseInfo struct {
	Ref     Ref
	Token   uint64
	Holder  uint64
	Attempt int
	Timed   bool
	Ordered bool
}

// Leases returns the leases, oldest message first.
func (s *State) Leases() (leases []LeaseInfo) {
	if s.leased == 0 {
		return nil
	}
	for ref, e := range s.active {
		if e.phase == leased {
			leases = append(leases, LeaseInfo{ref, e.token, e.holder, e.attempts + 1, e.due != 0, e.lane != nil})
		}
	}
	slices.SortFunc(leases, func(a, b LeaseInfo) int { return cmp.Compare(a.Ref, b.Ref) })
	return leases
}

// UntimedLeases returns the number of untimed leases.
func (s *State) UntimedLeases() int { return int(s.leased) - len(s.timed) }

// ReleaseAll takes back the untimed leases of one holder, without spending an attempt.
func (s *State) ReleaseAll(holder uint64) {
	for _, token := range slices.Sorted(maps.Keys(s.revoked)) {
		if s.revoked[token].holder == holder {
			s.endRevoked(token)
		}
	}
	for _, l := range s.Leases() {
		if l.Holder == holder && !l.Timed {
			s.Settle(l.Ref, l.Token, Outcome{Verdict: Release})
		}
	}
}

// ExpireAll ends every lease as if it had run out, and returns how many there were.
func (s *State) ExpireAll() int {
	leases := s.Leases()
	for _, l := range leases {
		s.Settle(l.Ref, l.Token, expired)
	}
	return len(leases)
}

func (s *State) unlease(e *entry) {
	if e.due != 0 {
		heap.Remove(&s.timed, e.heapAt)
		s.MustSave() // The progress record may hold the lease.
	}
	if e.started {
		s.shared.suspects.stop(e)
	}
	if e.size > 0 {
		s.traffic.deliverLease(e, int(e.size))
	}
	if e.tenant != nil {
		s.limits.end(e)
	}
	e.phase, e.deadline, e.token, e.started, e.size = waiting, deadline{}, 0, false, 0
	s.leased--
	if e.dedup != nil {
		s.releaseDuplicates(e)
	}
}

// takeBack ends a lease, and those of the messages behind it in its lane.
func (s *State) takeBack(e *entry) {
	s.unlease(e)
	for behind := e.after(); behind != nil && behind.phase == leased; behind = behind.after() {
		s.trace(behind, mqtype.TraceReturned, behind.attempts+1, "")
		s.unlease(behind)
		s.persist(behind)
	}
}

// fail schedules the next attempt of a message that is not leased, or gives up on it.
func (s *State) fail(e *entry, o Outcome) {
	if e.freeRetry && o.Verdict == Retry {
		o = Outcome{Verdict: Postpone}
	} else if e.freeRetry && o.Verdict == RetryAfter {
		o.Verdict = Postpone
	}
	e.retry, e.freeRetry = true, false
	if o.Verdict == Postpone {
		if e.attempts == 0 {
			e.reason = o.Reason
		}
		s.trace(e, mqtype.TracePostponed, e.attempts+1, "")
	} else {
		e.attempts++
		s.score(+1)
		e.reason = o.Reason
		s.trace(e, mqtype.TraceFailed, e.attempts, e.reason)
		if f := (Failure{e.ref.Seq(), e.attempts, o == expired, s.KeepsFailing()}); f.Expired || f.KeepsFailing {
			s.report.Failures = append(s.report.Failures, f)
		}
		if o.Verdict == Dead || e.attempts >= s.policy.MaxAttempts {
			s.giveUp(e)
			return
		}
		s.counters.Retried++
		s.traffic.Retried++
	}
	if o.Verdict == Retry {
		o.Delay = s.backoff(e)
	}
	if o.Delay > 0 {
		e.deadline = s.after(int64(o.Delay))
	}
	s.requeue(e)
}

// backoff returns the wait after an entry's latest failure. Its jitter is drawn from the lease tokens, which start at random.
func (s *State) backoff(e *entry) time.Duration {
	wait := s.policy.Backoff[min(e.attempts, len(s.policy.Backoff))-1]
	if s.policy.Jitter == 0 {
		return wait
	}
	share := 2*rand.New(rand.NewPCG(s.shared.Token, uint64(e.ref))).Float64() - 1
	return wait + time.Duration(share*s.policy.Jitter*float64(wait))
}

// requeue stores a waiting entry's changed history, and sends it on its way if it is its turn.
func (s *State) requeue(e *entry) {
	e.due = s.dueOf(e.deadline)
	switch {
	case e.before() != nil || e.lane != nil && e.lane.blocked:
		s.persist(e)
	case e.exhausted:
		s.giveUp(e)
	case e.due != 0 && e.due > s.now():
		s.deferEntry(e)
	default:
		e.deadline = deadline{}
		s.persist(e)
		s.listOf(e).push(e)
	}
}

// finish is the end of a waiting entry, for whatever reason.
func (s *State) finish(e *entry) {
	ref, l := e.ref, e.lane
	s.discard(e)
	s.queues[ref.queue()].pending--
	s.finished(ref.Seq())
	if l != nil {
		s.advance(l)
	}
}

func (s *State) finished(seq uint64) {
	s.unsaved++
	s.ended(seq, Status{Stage: Ready}, "")
	if seq < s.log.StragglerEnd() {
		s.log.FinishedLate(seq, s.now())
		s.MustSave()
	}
}
