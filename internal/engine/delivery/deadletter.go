package delivery

import (
	"time"

	"github.com/pocketmq/mq/mqtype"
)

// A dead letter is a copy. If the message is not in memory, or the disk has no room for the copy, its entry waits in
// State.dying, and keeps its place in its lane.

const (
	// maxDeadPending is how many may wait before the subscription takes up no more messages.
	maxDeadPending = 1024
	// diskPause is the time between two looks at a disk that had no room.
	diskPause = int64(time.Second)
)

// giveUp ends a waiting entry that has had its last attempt.
func (s *State) giveUp(e *entry) {
	head := e.before() == nil && (e.lane == nil || !e.lane.blocked)
	holds := s.policy.Hold && e.reason != unwantedReason // No handler has failed on a message that no filter wants.
	switch {
	case !head && (holds || !s.mayCopy(e)):
		e.exhausted = true
		s.persist(e)
	case head && !s.mayCopy(e):
		s.putOffDeadLetter(e)
	case holds && e.lane != nil:
		s.deadLetter(e)
		s.hold(e)
	default:
		s.deadLetter(e)
		s.finishDead(e)
	}
}

func (s *State) putOffDeadLetter(e *entry) {
	e.exhausted = true
	s.persist(e)
	s.deadPending.push(e)
	e.phase = deadPending
}

// mayCopy reports whether an entry's message is in memory, and there is room for it. If not, it sets deadPendingDue.
func (s *State) mayCopy(e *entry) bool {
	if l := e.lane; !s.loaded(e.ref) || l != nil && e.after() == nil && l.parked > 0 && !s.journal.Probe(func() { s.previewRefill(l) }) {
		s.deadPendingDue = s.now()
		return false
	}
	if m, _ := s.log.Get(e.ref.Seq()); !s.host.HasRoom(len(m.Payload)) {
		s.deadPendingDue = s.now() + diskPause
		return false
	}
	return true
}

// retryDeadLetters makes dead letters of some of those that wait.
func (s *State) retryDeadLetters() {
	if s.deadPending.len == 0 || s.deadPendingDue > s.now() {
		return
	}
	for range stepCount {
		e := s.deadPending.first
		if e == nil || !s.mayCopy(e) {
			return
		}
		s.deadPending.remove(e)
		s.giveUp(e)
	}
}

// waitsForRoom reports whether taking up more messages would only add to what a full disk has to hold.
func (s *State) waitsForRoom() bool {
	if s.deadPending.len >= maxDeadPending {
		return true
	}
	return s.KeepsFailing() && s.retrying+int64(s.deadPending.len) >= maxDeadPending && !s.host.HasRoom(0)
}

func (s *State) deadLetter(e *entry) {
	if m, ok := s.message(e.ref); ok {
		s.host.DeadLetter(m, e.attempts, e.reason)
	}
	s.counters.DeadLettered++
	s.traffic.DeadLettered++
	s.trace(e, mqtype.TraceDeadLettered, e.attempts, e.reason)
	s.MustSave()
}

// finishDead is the end of a dead letter that is not held.
func (s *State) finishDead(e *entry) {
	s.SetDisposition(e.ref.Seq(), Status{Stage: GivenUp, Attempts: e.attempts, Reason: e.reason})
	s.finish(e)
}
