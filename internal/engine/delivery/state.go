// Package delivery tracks what one consumer group has done with one topic: the cursor, leases, retries
// and the order of message groups. It has no goroutine, timer or lock, and reaches the store only
// through the journal, whose lock guards it. The scripts in testdata show it at work.
//
// The cursor takes messages up in order. Where they have priorities or tenants, each class may also take its own up ahead of
// the cursor; see lookahead.go. A message that has been taken up is either finished or pending, and a pending message is
// in exactly one of three places:
//
//   - Active messages are in memory: leased, ready, or just behind the head of their lane.
//   - Deferred messages are in the store. They wait for a retry, for another consumer or for their turn, or are held.
//   - Parked messages are in the store too, behind the head of their lane or a gap in it.
//
// So memory follows the work in flight, and a message that is acked at its first attempt causes no
// write of its own. These invariants hold between calls:
//
//   - A message has at most one lease, and only that lease's token settles it.
//   - A lane is the pending messages that must go out in order. Its leases are a prefix of it, and only its head is
//     ever deferred.
//   - A batch that changes any key of a subscription also holds its progress record, so the two always agree.
//   - The stored progress may lag, but never leads. A crash repeats messages, and skips none.
package delivery

import (
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// Never is later than any time. It is the due time of a held message.
const Never = topiclog.Never

// Ref names a message by sequence number and queue. Refs sort by sequence number.
type Ref uint64

// RefOf returns a message's ref.
func RefOf(m topiclog.Message) Ref { return refAt(m.Seq) + Ref(m.Queue) }

func refAt(seq uint64) Ref { return Ref(seq * topiclog.MaxQueues) }

// Seq returns the message's sequence number.
func (r Ref) Seq() uint64 { return uint64(r / topiclog.MaxQueues) }

func (r Ref) queue() int { return int(r % topiclog.MaxQueues) }

// Policy is a subscription's configuration. A change applies to what happens next.
type Policy struct {
	Group     keys.ID
	GroupName string
	// Filters are those of the subscription's consumers. There is at least one.
	Filters     filter.Set
	Ended       []EndedFilter
	Order       mqtype.Order
	MaxAttempts int
	Backoff     []time.Duration
	Jitter      float64
	// Hold keeps a lane blocked after its head has become a dead letter.
	Hold bool
	// DedupWindow, if positive, is how long an ack stands for the message's duplicates.
	DedupWindow time.Duration
	Trace       bool
	// Resizes is where the number of queues changed, as rising sequence numbers.
	Resizes []uint64
}

// EndedFilter is that of consumers which have gone. The subscription still takes up what it matches below a sequence
// number, to make dead letters of it.
type EndedFilter struct {
	filter.Filter
	Below uint64
}

// Counters add up over the life of a subscription.
type Counters struct{ Delivered, Acked, Retried, DeadLettered, Deduplicated int64 }

// Traffic adds up in memory, and several subscriptions may share one. Unlike Counters it never goes
// down, so an untimed lease counts when it ends: until then it may come back unused.
type Traffic struct {
	Delivered, DeliveredBytes, Retried, DeadLettered int64
	// ByPriority divides up the leases among Delivered.
	ByPriority [record.MaxPriority + 1]int64
}

func (t *Traffic) deliverLease(e *entry, bytes int) {
	t.ByPriority[e.priority]++
	t.deliver(1, bytes)
}

func (t *Traffic) deliver(messages, bytes int) {
	t.Delivered += int64(messages)
	t.DeliveredBytes += int64(bytes)
}

// State is the progress of one subscription.
type State struct {
	policy  Policy
	id      keys.ID
	journal *journal.Journal
	log     *topiclog.Log
	index   *postings.Index
	limits  *Limits
	host    Host
	shared  *Shared
	resets  *uint64
	report  Report

	dirty, destroyed bool
	savedIn          journal.Ticket

	cursor       uint64
	queues       []queue
	counters     Counters
	failureScore int64
	traffic      *Traffic
	unsaved      int // messages finished, skipped or parked since the last Save

	active      map[Ref]*entry
	inline      []*entry         // the active entries without a key of their own
	ready       readyList        // those that have not come back from a consumer
	retries     readyList        // those that have
	retried     bool             // the last delivery was one of retries
	current     topiclog.Message // what the running Take has read last
	readyStreak int              // see nextFresh
	leased      int64
	timed       leaseHeap

	leasedCopy     bool // A lease may be that of a copy from a redrive.
	deadPending    readyList
	deadPendingDue int64 // when to look at them again
	clearing       clearing

	deferred
	lanes
	backlogCount
	dedup
	claims
	classes
	lookahead
	suspicion
	pauses  map[string]int          // by lane key
	revoked map[uint64]revokedLease // by token
	watched map[uint64]record.ID    // by sequence number
}

// queue is a subscription's progress in one queue.
type queue struct {
	floor   int64 // the cursor passes over lower offsets
	pending int64 // active, deferred and parked messages
	ahead   int64 // see backlogCount
	early   int64 // messages from the floor on that have been taken up ahead of the cursor
	// Below this sequence number, a reset has voided what was taken up ahead.
	replayEnd uint64
}

// New returns the state of a subscription that is at the very start. Follow with Load or Begin.
func New(id keys.ID, p Policy, env Env) *State {
	s := &State{policy: p, id: id, journal: env.Shared.Journal, log: env.Log, host: env.Host, shared: env.Shared, resets: env.Resets, traffic: env.Traffic}
	s.index, s.limits = env.Index, env.Limits
	s.pauses, s.revoked = map[string]int{}, map[uint64]revokedLease{}
	s.empty()
	return s
}

func (s *State) empty() {
	s.active, s.inline, s.timed, s.leased = map[Ref]*entry{}, nil, nil, 0
	s.ready, s.retries, s.deadPending = readyList{}, readyList{}, readyList{}
	s.clearing = clearing{}
	s.deferred = deferred{nextDue: Never}
	s.lanes = lanes{byKey: map[string]*lane{}}
	s.backlogCount = backlogCount{}
	s.classes, s.lookahead = classes{}, lookahead{}
	s.dedup = dedup{inFlight: map[fingerprint]*duplicateSet{}}
	clear(s.queues)
	s.resetClaims()
}

// SetPolicy replaces the configuration. Messages that are under way keep their lanes.
func (s *State) SetPolicy(p Policy) {
	sameEnd := func(a, b EndedFilter) bool { return a.Canonical == b.Canonical && a.Below == b.Below }
	refiltered := !p.Filters.Equal(s.policy.Filters) || !slices.EqualFunc(p.Ended, s.policy.Ended, sameEnd)
	if p.Order == mqtype.OrderByGroup && s.policy.Order != p.Order && s.frontier > s.cursor {
		s.replayEnd = s.frontier // Messages may have overtaken their group without leaving a gap.
		s.MustSave()
	}
	s.policy = p
	if refiltered {
		s.resetCount()
		s.resetClaims()
	}
	s.countLeases()
}

// Cursor returns a sequence number below which all messages have been taken up.
func (s *State) Cursor() uint64 { return s.cursor }

// Counters returns the totals.
func (s *State) Counters() Counters { return s.counters }

// MayHaveWork reports whether Take could find anything, whatever its filter. See also MayClaim.
func (s *State) MayHaveWork() bool { return s.hasWork() && s.limits.refusedUntil(s) == Never }

func (s *State) hasWork() bool {
	switch {
	case s.clearing.running:
		return false
	case s.byClass():
		return s.mayHaveTurn()
	}
	return s.ready.len+s.retries.len > 0 || s.cursor < min(s.log.End().Seq, s.barrier()) && !s.waitsForRoom() ||
		s.nextDue != Never && s.nextDue <= s.now()
}

// barrier returns the sequence number that the cursor may not pass for now. A message group may change
// its queue at a resize, so in queue order all that came before has to finish first.
func (s *State) barrier() uint64 {
	if s.policy.Order == mqtype.OrderByQueue {
		if i, _ := slices.BinarySearch(s.policy.Resizes, s.cursor); i < len(s.policy.Resizes) && s.Pending() > 0 {
			return s.policy.Resizes[i]
		}
	}
	return Never
}

// NextEvent returns when Expire next has work, or there may be more to Take, or Never.
func (s *State) NextEvent() int64 {
	next := s.limits.refusedUntil(s)
	if s.nextDue != Never && s.nextDue > s.now() {
		next = min(next, s.nextDue)
	}
	if s.throttled > 0 {
		next = min(next, s.limits.nextExpiry())
	}
	if len(s.timed) > 0 {
		next = min(next, s.timed[0].due)
	}
	switch {
	case s.clearing.running:
		next = s.now()
	case s.deadPending.len > 0:
		next = min(next, s.deadPendingDue)
	case s.waitsForRoom():
		next = min(next, s.now()+diskPause)
	}
	return next
}

func (s *State) queue(id int) *queue {
	for len(s.queues) <= id {
		s.queues = append(s.queues, queue{})
	}
	return &s.queues[id]
}

// Wants reports whether a message is meant for this subscription.
func (s *State) Wants(p record.Payload) bool {
	if p.Has(record.OnlyFor) {
		return keys.ID(p.Number(record.OnlyFor)) == s.policy.Group
	}
	return s.policy.Filters.Match(p)
}

// Takes reports whether the subscription is to take a message up. It leaves out the copy from a redrive if a replay
// delivers the message itself.
func (s *State) Takes(m topiclog.Message) bool {
	if m.Payload.Has(record.OnlyFor) {
		return s.Wants(m.Payload) && !s.host.Replays(m)
	}
	return s.policy.Filters.Match(m.Payload) || len(s.policy.Ended) > 0 && s.matchesEnded(m)
}

func (s *State) matchesEnded(m topiclog.Message) bool {
	return slices.ContainsFunc(s.policy.Ended, func(f EndedFilter) bool { return m.Seq < f.Below && f.Match(m.Payload) })
}

// awaits reports whether the subscription has yet to take up a message that the cursor has not reached.
func (s *State) awaits(m topiclog.Message) bool {
	return m.Offset >= s.queue(m.Queue).floor && !s.takenAhead(&m) && s.Takes(m)
}

func (s *State) key(table keys.Table, ref Ref) keys.Key {
	return keys.In(s.id, table).Uint(uint64(ref))
}

// message returns an unfinished message. If it cannot, the journal has failed.
func (s *State) message(ref Ref) (topiclog.Message, bool) {
	m, ok := s.log.Get(ref.Seq())
	if !ok {
		s.journal.Corrupt(s.key(keys.Active, ref))
	}
	return m, ok
}
