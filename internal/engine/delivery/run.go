package delivery

import "github.com/pocketmq/mq/internal/engine/topiclog"

// A run is the leases that one holder has in a lane.

// ContinueRun makes the next Take go on behind the last lease of a run, if that Take is of the same call. It reports false if
// no message waits there.
func (s *State) ContinueRun(call uint64, last Ref, token uint64) bool {
	e := s.leasedAs(last, token)
	if e == nil || e.lane == nil || e.after() == nil && e.lane.parked == 0 {
		return false
	}
	s.interrupted = runEnd{takeNumber: call, token: token, ref: last}
	return true
}

// nextOfRun returns the entry of a message if it is the next to follow a run of the holder's. Loaded is false if that
// cannot be told without data that is missing.
func (s *State) nextOfRun(m topiclog.Message, holder uint64) (e *entry, loaded bool) {
	l := s.byKey[string(laneKey(s.policy.Order, m))]
	if l != nil && l.parked > 0 && l.last != nil && l.last.phase == leased {
		if !s.journal.Probe(func() { s.previewRefill(l) }) {
			return nil, false
		}
		s.refill(l)
	}
	e = s.active[RefOf(m)]
	if e == nil || e.phase != waiting || e.exhausted || e.due != 0 {
		return nil, true
	}
	if before := e.before(); before == nil || before.phase != leased || before.due != 0 || before.holder != holder {
		return nil, true
	}
	return e, true
}

// HoldsUpTenant reports whether a lease's tenant is at its limit on concurrency, and has messages that wait for that.
func (s *State) HoldsUpTenant(ref Ref, token uint64) bool {
	e := s.leasedAs(ref, token)
	if e == nil || e.tenant == nil || s.limits.concurrency == 0 || e.tenant.leases < s.limits.concurrency {
		return false
	}
	if next := e.after(); next != nil {
		return next.phase != leased || len(e.tenant.throttled) > 0
	}
	return e.lane != nil && e.lane.parked > 0 || len(e.tenant.throttled) > 0
}
