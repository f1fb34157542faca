package delivery

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/engine/topiclog"
)

// When the store fails, the process lives on, and so do the holders of leases. The state that is loaded next takes
// their leases over. No crash counts against them, and their next failure spends no attempt, since a holder may have
// depended on the broker that was down.

// Carryover is what a State knows that its store does not. It shares no memory with the State.
type Carryover struct {
	suspicion suspicion
	leases    []carriedLease // oldest message first
	revoked   map[uint64]revokedLease
}

type carriedLease struct {
	LeaseInfo
	lane      string
	keepsLane bool
	left      int64 // of a timed lease
}

// Carryover describes the leases that are in force.
func (s *State) Carryover() Carryover {
	carried := Carryover{suspicion: s.suspicion, revoked: maps.Clone(s.revoked)}
	for _, h := range s.Leases() {
		e := s.active[h.Ref]
		carried.leases = append(carried.leases, carriedLease{h, e.laneKey(), e.keepsLane, s.dueOf(e.deadline) - s.now()})
	}
	return carried
}

// Tokens returns the leases whose outcomes are awaited, and whether each is timed.
func (l Carryover) Tokens() map[uint64]bool {
	tokens := map[uint64]bool{}
	for token := range l.revoked {
		tokens[token] = false
	}
	for _, lease := range l.leases {
		tokens[lease.Token] = lease.Timed
	}
	return tokens
}

// Inherit takes the place of MarkSuspects and Resume.
func (s *State) Inherit(carried Carryover) {
	s.suspicion = carried.suspicion
	for _, ref := range slices.Sorted(maps.Keys(s.active)) {
		e := s.active[ref]
		e.freeRetry = e.token != 0
		if e.started {
			e.started = false
			s.persist(e)
		}
	}
	s.Resume(0)
	s.activateDue(s.now())
	leases := slices.Clone(carried.leases)
	for token, l := range carried.revoked {
		if _, there := s.log.Get(l.cancelled.Ref.Seq()); there && l.cancelled.Token != 0 { // Its cancellation was not stored.
			leases = append(leases, carriedLease{LeaseInfo: LeaseInfo{Ref: l.cancelled.Ref, Token: token, Holder: l.holder}, lane: l.lane, keepsLane: true})
			continue
		}
		s.revoked[token] = l
		s.pauses[l.lane]++
	}
	slices.SortFunc(leases, func(a, b carriedLease) int { return cmp.Compare(a.Ref, b.Ref) })
	for _, l := range leases {
		if l.Timed {
			s.inheritTimed(l)
		} else {
			s.inheritUntimed(l)
		}
	}
}

// inheritTimed gives a stored lease the time that it had left, since its holder could neither end nor extend it.
func (s *State) inheritTimed(l carriedLease) {
	if e := s.active[l.Ref]; e != nil && e.phase == leased && e.token == l.Token {
		e.deadline = s.after(max(l.left, 0))
		heap.Fix(&s.timed, e.heapAt)
		s.persist(e)
	}
}

// inheritUntimed leases a message again. That is impossible if the ack of an earlier one in its lane was not stored.
// The lane then waits for the handler, and repeats both.
func (s *State) inheritUntimed(l carriedLease) {
	for m, again := s.log.Get(l.Ref.Seq()); again && s.journal.Err() == nil; {
		again = !s.Reclaim(m, Request{Holder: l.Holder, KeepsLane: l.keepsLane}, l.Token)
	}
	if e := s.leasedAs(l.Ref, l.Token); e != nil {
		e.freeRetry = true
	} else if l.keepsLane && l.lane != "" {
		s.revoked[l.Token] = revokedLease{holder: l.Holder, lane: l.lane}
		s.pauses[l.lane]++
	}
}

// Reclaim gives a holder an untimed lease under the token that it has had, if the message could be leased now. It reports
// false if it has to be called again, since data was missing.
func (s *State) Reclaim(m topiclog.Message, req Request, token uint64) (done bool) {
	if s.clearing.running {
		return true
	}
	s.beginTake(0)
	reached := s.reach(m)
	s.current = topiclog.Message{}
	if !reached {
		return false
	}
	if s.queued > 0 && s.active[RefOf(m)] == nil && s.Status(m).Stage == Ready {
		if e := s.activate(RefOf(m)); e != nil {
			s.requeue(e)
		}
	}
	e, loaded := s.nextOfRun(m, req.Holder)
	if head := s.active[RefOf(m)]; head != nil && (head.phase == ready || head.phase == lined) {
		e = head
		s.unready(e)
		e.unused = false
	}
	if e != nil && (s.policy.DedupWindow <= 0 || s.checkDuplicates(e, m)) {
		s.lease(e, &req, m.Payload)
		s.limits.refund(e) // It is no new delivery.
		e.token = token
	}
	return loaded
}

// reach takes messages up as far as one, if a delivery could have come that far. It reports false if it has to be called again.
func (s *State) reach(m topiclog.Message) bool {
	budget := suspectHorizon
	if s.byClass() && s.looksAhead() {
		return s.reachAhead(m, &budget)
	}
	for s.cursor <= m.Seq && m.Seq <= s.cursor+suspectHorizon && budget > 0 {
		e := s.scan(&budget)
		if e == nil {
			break
		}
		s.ready.push(e)
	}
	return budget >= 0
}
