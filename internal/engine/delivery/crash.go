package delivery

import (
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/pocketmq/mq/mqtype"
)

// A message whose handler kills the process has to end as a dead letter, although an ordinary
// delivery is not written down. So the cause is narrowed down over successive crashes:
//
//  1. After a crash, every message that may have been out is a suspect. The start of a suspect's
//     handler is written before it runs.
//  2. Suspects that had started at the next crash spend an attempt, though never their last, and from
//     then on each runs with no other suspect beside it.
//  3. One of those that was the only one started may spend its last attempt too.

// suspectHorizon is how far past the stored cursor deliveries may have gone. It exceeds the progress
// that the engine lets go unsaved.
const suspectHorizon = 4096

// suspicion says which messages may have been out at the last crash.
type suspicion struct {
	suspectBelow uint64
	// Where classes take messages up ahead of the cursor, so may the next few deliveries below this sequence number.
	aheadBelow uint64
	aheadLeft  int
}

func (s *State) isSuspect(e *entry, req *Request) bool {
	seq := e.ref.Seq()
	mayHaveBeenOut := seq < s.suspectBelow || s.aheadLeft > 0 && seq < s.aheadBelow
	return mayHaveBeenOut && !req.Elsewhere || e.suspect || e.crashes > 0
}

const crashReason = "the process died while the handler was running"

// isolationTime is how long a suspect keeps others waiting, so that slow handlers do not stall the broker.
// It doubles with each crash, and so in the end outlasts the time that the faulty one needs.
const isolationTime = int64(5 * time.Second)

// suspects keeps repeat suspects apart, over all subscriptions.
type suspects struct {
	running   int
	alone     *entry // the repeat suspect that started last, while it runs
	holdUntil int64  // when the isolation of all that are running has lapsed
}

func (w *suspects) stop(e *entry) {
	w.running--
	if w.running == 0 || w.alone == e {
		w.alone, w.holdUntil = nil, 0
	}
}

// Start records that the handler of a suspect is about to run. If other suspects have to finish first,
// it says when to try again at the latest. A lease that is no longer in force needs no record.
func (s *State) Start(ref Ref, token uint64) (retryAt int64, ok bool) {
	e, w, now := s.leasedAs(ref, token), &s.shared.suspects, s.now()
	switch {
	case e == nil:
		return 0, true
	case now < w.holdUntil && (w.alone != nil || e.crashes > 0):
		return w.holdUntil, false
	}
	w.running++
	w.alone, w.holdUntil = nil, now+isolationTime<<min(max(e.crashes-1, 0), 16)
	e.started = true
	if e.crashes > 0 {
		w.alone = e
	}
	s.persist(e)
	return 0, true
}

// MarkSuspects is called after Load if the last stop was a crash. It returns how many handlers had started.
func (s *State) MarkSuspects() (started int) {
	s.suspectBelow = min(s.cursor+suspectHorizon, s.log.End().Seq)
	if s.byClass() {
		s.aheadBelow, s.aheadLeft = s.log.End().Seq, suspectHorizon
	}
	for _, e := range s.active {
		if e.started {
			started++
		}
	}
	return started
}

// ClearSuspects lifts the suspicion from all messages but those that an earlier crash has counted against.
func (s *State) ClearSuspects() { s.suspicion = suspicion{} }

// Resume puts the loaded messages back to work. Started is the sum of MarkSuspects over the broker.
func (s *State) Resume(started int) {
	refs := slices.Sorted(maps.Keys(s.active))
	for _, ref := range refs {
		if e := s.active[ref]; e.token != 0 {
			e.phase = leased
			heap.Push(&s.timed, e)
			s.leased++
			s.resumeDedup(e)
		}
	}
	s.countLeases()
	for _, ref := range refs {
		if e := s.active[ref]; e != nil && e.started {
			s.countCrash(e, started == 1 && e.crashes > 0)
		}
	}
	for _, ref := range refs {
		if e := s.active[ref]; e != nil && e.phase == waiting && e.before() == nil {
			s.requeue(e)
		}
	}
}

func (s *State) countCrash(e *entry, alone bool) {
	e.started, e.reason = false, crashReason
	e.crashes++
	if alone || e.attempts+1 < s.policy.MaxAttempts {
		e.attempts++
		s.trace(e, mqtype.TraceFailed, e.attempts, e.reason)
	}
	if alone && e.attempts >= s.policy.MaxAttempts {
		s.giveUp(e)
	} else {
		s.persist(e)
	}
}

// Started returns how many suspects a holder has started.
func (s *State) Started(holder uint64) (n int) {
	for _, e := range s.active {
		if e.started && e.holder == holder {
			n++
		}
	}
	return n
}

// HolderDied takes back the untimed leases of a holder in another process, which has died. That counts
// as a crash of the broker's own process does. Started is the sum of Started over the holder's subscriptions.
func (s *State) HolderDied(holder uint64, started int) {
	held := slices.DeleteFunc(s.Leases(), func(l LeaseInfo) bool { return l.Holder != holder || l.Timed })
	for _, l := range held { // The end of a run's first lease ends the others.
		s.active[l.Ref].suspect = true
	}
	for _, l := range held {
		e := s.leasedAs(l.Ref, l.Token)
		if e == nil {
			continue
		}
		if !e.started {
			s.Settle(l.Ref, l.Token, Outcome{Verdict: Release})
			continue
		}
		s.takeBack(e)
		s.countCrash(e, started == 1 && e.crashes > 0)
		if s.active[l.Ref] == e {
			s.requeue(e)
		}
	}
}
