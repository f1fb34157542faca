package delivery

import (
	"container/heap"
	"maps"
	"slices"
)

// A message whose handler kills the process has to end as a dead letter, although an ordinary
// delivery is not written down. So blame is narrowed over successive crashes:
//
//  1. After a crash, every message that may have been out is a suspect. The start of a suspect's
//     handler is written before it runs.
//  2. Suspects that had started at the next crash spend an attempt, though never their last, and from
//     then on each runs with no other suspect beside it.
//  3. A message that was the only one started takes the whole blame.

// suspectHorizon is how far past the stored cursor deliveries may have gone. It exceeds the progress
// that the engine lets go unsaved.
const suspectHorizon = 2048

const crashReason = "the process died while the handler was running"

// Watch keeps repeat suspects apart. All subscriptions of a broker share one.
type Watch struct {
	running int
	alone   bool
}

func (w *Watch) stop() {
	w.running--
	w.alone = false
}

// Start records that the handler of a suspect is about to run. It reports false if other suspects
// have to finish first. A lease that is no longer in force needs no record.
func (s *State) Start(ref Ref, token uint64) bool {
	e := s.leasedAs(ref, token)
	if e == nil {
		return true
	}
	if s.watch.alone || e.crashes > 0 && s.watch.running > 0 {
		return false
	}
	s.watch.running++
	s.watch.alone, e.started = e.crashes > 0, true
	s.persist(e)
	return true
}

// Suspect is called after Load if the last stop was a crash. It returns how many handlers had started.
func (s *State) Suspect() (started int) {
	s.suspectBelow = min(s.cursor+suspectHorizon, s.log.End().Seq)
	for _, e := range s.hot {
		if e.started {
			started++
		}
	}
	return started
}

// Resume puts the loaded messages back to work. Started is the sum of Suspect over the broker.
func (s *State) Resume(started int) {
	refs := slices.Sorted(maps.Keys(s.hot))
	for _, ref := range refs {
		if e := s.hot[ref]; e.token != 0 {
			e.phase = leased
			heap.Push(&s.timed, e)
			s.leased++
		}
	}
	for _, ref := range refs {
		if e := s.hot[ref]; e != nil && e.started {
			s.blame(e, started == 1)
		}
	}
	for _, ref := range refs {
		if e := s.hot[ref]; e != nil && e.phase == waiting && e.before == nil {
			s.requeue(e)
		}
	}
}

func (s *State) blame(e *entry, alone bool) {
	e.started, e.reason = false, crashReason
	e.crashes++
	if alone || e.attempts+1 < s.policy.MaxAttempts {
		e.attempts++
	}
	if alone && e.attempts >= s.policy.MaxAttempts {
		s.giveUp(e)
	} else {
		s.persist(e)
	}
}
