package delivery

import (
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

const (
	// Messages behind a lane's head stay active up to these counts, for the lane and the subscription.
	maxLaneActive, maxActive = 64, 1024
	// residentLanes is how many blocked lanes stay in memory. Beyond it, the store is asked.
	residentLanes = 1 << 16
)

// lane is the unfinished messages that must be delivered in order: those of a message group, or of a
// queue. In order, it has a deferred head if it is blocked, then active entries, then parked messages. Only
// its first few active entries are ever leased. A lane exists while it has messages.
type lane struct {
	key     string
	list    // the active entries
	blocked bool
	parking
	gap    uint64 // see gap.go
	gapEnd uint64 // While it has a gap, none of its messages from here on has been taken up.
	search search // for the gap that follows

	stored, changed bool // it has a header in the store; that header is out of date

	takeNumber uint64 // the last Take that leased from it
	quota      int    // how many more that Take may lease
}

type lanes struct {
	byKey             map[string]*lane
	changed           []*lane
	evicted           bool  // the store may have lanes that byKey lacks
	gaps              int64 // lanes that have one
	gapMoved          *lane // see refillBehindGap
	interrupted       runEnd
	takeNumber, takes uint64 // that of the running Take, and how many have had no Call
}

// laneKey returns the key of a message's lane, or nil. Message groups have no control characters, so
// their keys cannot clash with those of queues.
func laneKey(order mqtype.Order, m topiclog.Message) []byte {
	switch order {
	case mqtype.OrderByGroup:
		return m.Payload.Field(record.Group)
	case mqtype.OrderByQueue:
		return queueLaneKey(m.Queue)
	}
	return nil
}

func queueLaneKey(queue int) []byte { return []byte{0, byte(queue >> 8), byte(queue)} }

// order returns the order under which the lane was made. It may be nil.
func (l *lane) order() mqtype.Order {
	switch {
	case l == nil:
		return mqtype.OrderNone
	case l.key[0] == 0:
		return mqtype.OrderByQueue
	}
	return mqtype.OrderByGroup
}

// findLane returns the lane with a key, if it has messages.
func (s *State) findLane(key []byte) *lane {
	if l := s.byKey[string(key)]; l != nil || !s.evicted || len(key) == 0 {
		return l
	}
	header := s.laneHeader(string(key))
	if value, ok := s.journal.Get(header); ok {
		return s.loadLane(header, value)
	}
	return nil
}

// lane is findLane, but makes the lane if need be.
func (s *State) lane(key []byte) *lane {
	l := s.findLane(key)
	if l == nil {
		l = &lane{key: string(key)}
		s.byKey[l.key] = l
	}
	return l
}

// admit finds a place for a message that has become pending. It returns it if it can be leased now.
func (s *State) admit(m *topiclog.Message) *entry {
	e := s.enterLane(m)
	if s.gapMoved != nil {
		s.refillBehindGap()
	}
	return e
}

func (s *State) enterLane(m *topiclog.Message) *entry {
	ref := refAt(m.Seq) + Ref(m.Queue)
	if s.policy.Order != mqtype.OrderByQueue && !m.Payload.Has(record.Group) {
		return s.newEntry(ref)
	}
	key := laneKey(s.policy.Order, *m)
	if len(key) == 0 {
		return s.newEntry(ref)
	}
	l := s.lane(key)
	idle := !l.blocked && l.parked == 0 && l.gap == noGap
	turn := idle && (l.len == 0 || l.takeNumber == s.takeNumber && l.quota > 0 && l.last.phase == leased && !s.isPaused(l))
	if !turn && (!idle || l.len >= maxLaneActive || len(s.inline) >= maxActive) {
		s.park(l, ref)
		return nil
	}
	e := s.newEntry(ref)
	l.pushBack(e)
	if !turn {
		return nil
	}
	return e
}

// successor returns the message behind a leased one, if the running Take may lease that too.
func (s *State) successor(e *entry) *entry {
	if e.lane.quota <= 0 {
		return nil
	}
	if l := e.lane; e.after() == nil && l.parked > 0 {
		if !s.journal.Probe(func() { s.previewRefill(l) }) {
			s.interruptRun(e)
			return nil
		}
		s.refill(l)
	}
	if next := e.after(); next != nil && !next.exhausted && (next.due == 0 || s.dueOf(next.deadline) <= s.now()) {
		return next
	}
	return nil
}

// advance gives the turn to whatever now heads a lane.
func (s *State) advance(l *lane) {
	if l.blocked {
		return
	}
	if l.first == nil {
		s.refill(l)
	}
	switch {
	case l.first == nil && !l.changed && !l.stored: // otherwise saveLanes sees to it
		delete(s.byKey, l.key)
	case l.first != nil && l.first.phase == waiting:
		s.requeue(l.first)
	}
}

// block notes that a lane's head has been deferred, and parks what waits behind it.
func (s *State) block(l *lane) {
	l.blocked = true
	s.laneChanged(l)
	for l.last != nil && l.last.history == (history{}) {
		s.park(l, l.last.ref)
		s.discard(l.last)
	}
}

func (l *lane) pushBack(e *entry) {
	e.lane = l
	l.insert(inLane, e, l.last, nil)
}

func (s *State) laneHeader(key string) keys.Key { return append(keys.In(s.id, keys.Lanes), key...) }

// laneChanged notes that a lane's header is out of date. Changes that reach the store before the
// next save call MustSave for themselves.
func (s *State) laneChanged(l *lane) {
	if !l.changed {
		l.changed = true
		s.lanes.changed = append(s.lanes.changed, l)
	}
}

func (s *State) saveLanes() {
	for _, l := range s.lanes.changed {
		s.flushParked(l)
		needed := l.blocked || l.parked > 0 || l.gap != noGap
		if needed {
			s.journal.Set(s.laneHeader(l.key), l.encodeHeader())
		} else if l.stored {
			s.journal.Delete(s.laneHeader(l.key))
		}
		l.stored, l.changed = needed, false
		if l.len == 0 && (!needed || len(s.byKey) > residentLanes) {
			delete(s.byKey, l.key)
			s.evicted = s.evicted || needed
		}
	}
	clear(s.lanes.changed)
	s.lanes.changed = s.lanes.changed[:0]
	if s.retrying+s.held+s.gaps == 0 { // Only lanes that are blocked or have a gap leave memory.
		s.evicted = false
	}
}

func (s *State) loadLane(header, value []byte) *lane {
	l := &lane{key: string(header[len(keys.In(s.id, keys.Lanes)):]), stored: true}
	if !l.decodeHeader(value) {
		s.journal.Corrupt(header)
	}
	s.byKey[l.key] = l
	return l
}

func (l *lane) encodeHeader() []byte {
	w := codec.Writer(nil).Bool(l.blocked).Int(l.parked).Uint(uint64(l.low)).Uint(uint64(l.high))
	if l.gap != noGap {
		w = w.Uint(l.gap).Uint(l.gapEnd)
	}
	return w
}

func (l *lane) decodeHeader(value []byte) bool {
	r := codec.Read(value)
	l.blocked, l.parked, l.low, l.high = r.Bool(), r.Int(), Ref(r.Uint()), Ref(r.Uint())
	if len(r.Rest()) > 0 {
		l.gap, l.gapEnd = r.Uint(), r.Uint()
	}
	return r.OK()
}

// LaneLength returns the number of a message group's pending messages.
func (s *State) LaneLength(group []byte) int64 {
	l := s.findLane(group)
	if l == nil {
		return 0
	}
	n := int64(l.len) + l.parked
	if l.blocked {
		n++
	}
	if s.evicted {
		s.laneChanged(l) // so that Save evicts it again, if findLane had to load it
		s.MustSave()
	}
	return n
}
