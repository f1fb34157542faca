package delivery

import (
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

const (
	// Messages behind a lane's head stay hot up to these counts, for the lane and the subscription.
	laneHot, subscriptionHot = 64, 1024
	// residentLanes is how many blocked lanes stay in memory. Beyond it, the store is asked.
	residentLanes = 1 << 16
)

// lane is the unfinished messages that must be delivered in order: those of a message group, or of a
// queue. In order, it has a cold head if it is blocked, then hot entries, then parked messages. Only
// its first few hot entries are ever leased. A lane exists while it has messages.
type lane struct {
	key         string
	first, last *entry
	hot         int
	blocked     bool
	parking

	stored, changed bool // it has a header in the store; that header is out of date

	round uint64 // the last Take that leased from it
	room  int    // how many more that Take may lease
}

type lanes struct {
	byKey     map[string]*lane
	changed   []*lane
	overflown bool // the store may have lanes that byKey lacks
	round     uint64
}

// laneKey returns the key of a message's lane, or nil. Message groups have no control characters, so
// their keys cannot clash with those of queues.
func laneKey(order mqtype.Order, m topiclog.Message) []byte {
	switch order {
	case mqtype.OrderByGroup:
		return m.Payload.Field(record.Group)
	case mqtype.OrderByQueue:
		return queueLaneKey(m.Queue)
	default:
		return nil
	}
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
	if l := s.byKey[string(key)]; l != nil || !s.overflown || len(key) == 0 {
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

// admit takes up a message that the cursor has passed. It returns it if it can be leased now.
func (s *State) admit(m *topiclog.Message) *entry {
	ref := refAt(m.Seq) + Ref(m.Queue)
	if s.policy.Order != mqtype.OrderByQueue && !m.Payload.Has(record.Group) {
		return s.newEntry(ref)
	}
	key := laneKey(s.policy.Order, *m)
	if len(key) == 0 {
		return s.newEntry(ref)
	}
	l := s.lane(key)
	idle := !l.blocked && l.parked == 0
	turn := idle && (l.hot == 0 || l.round == s.round && l.room > 0 && l.last.phase == leased)
	if !turn && (!idle || l.hot >= laneHot || len(s.plain) >= subscriptionHot) {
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
	if e.lane.room <= 0 {
		return nil
	}
	if l := e.lane; e.after == nil && l.parked > 0 {
		if !s.journal.Want(func() { s.previewRefill(l) }) {
			return nil
		}
		s.refill(l)
	}
	if next := e.after; next != nil && !next.doomed && (next.due == 0 || s.dueOf(next.deadline) <= s.host.Now()) {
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
	case l.first == nil && !l.changed: // otherwise saveLanes sees to it
		delete(s.byKey, l.key)
	case l.first != nil && l.first.phase == waiting:
		s.requeue(l.first)
	}
}

// block notes that a lane's head has gone cold, and parks what waits behind it.
func (s *State) block(l *lane) {
	l.blocked = true
	s.laneChanged(l)
	for l.last != nil && l.last.history == (history{}) {
		s.park(l, l.last.ref)
		s.discard(l.last)
	}
}

func (l *lane) pushBack(e *entry) {
	e.lane, e.before = l, l.last
	if l.last != nil {
		l.last.after = e
	} else {
		l.first = e
	}
	l.last = e
	l.hot++
}

func (l *lane) pushFront(e *entry) {
	e.lane, e.after = l, l.first
	if l.first != nil {
		l.first.before = e
	} else {
		l.last = e
	}
	l.first = e
	l.hot++
}

func (l *lane) unlink(e *entry) {
	if e.before != nil {
		e.before.after = e.after
	} else {
		l.first = e.after
	}
	if e.after != nil {
		e.after.before = e.before
	} else {
		l.last = e.before
	}
	l.hot--
}

func (s *State) laneHeader(key string) keys.Key { return append(keys.In(s.id, keys.Lanes), key...) }

// laneChanged notes that a lane's header is out of date. Changes that reach the store before the
// next Save call MustSave for themselves.
func (s *State) laneChanged(l *lane) {
	if !l.changed {
		l.changed, s.lanes.changed = true, append(s.lanes.changed, l)
	}
}

func (s *State) saveLanes() {
	for _, l := range s.lanes.changed {
		s.flushParked(l)
		needed := l.blocked || l.parked > 0
		if needed {
			s.journal.Set(s.laneHeader(l.key), codec.Writer(nil).Bool(l.blocked).Int(l.parked).Uint(uint64(l.low)).Uint(uint64(l.high)))
		} else if l.stored {
			s.journal.Delete(s.laneHeader(l.key))
		}
		l.stored, l.changed = needed, false
		if l.hot == 0 && (!needed || len(s.byKey) > residentLanes) {
			delete(s.byKey, l.key)
			s.overflown = s.overflown || needed
		}
	}
	clear(s.lanes.changed)
	s.lanes.changed = s.lanes.changed[:0]
	if s.retrying+s.held == 0 { // only blocked lanes leave memory
		s.overflown = false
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

func (l *lane) decodeHeader(value []byte) bool {
	r := codec.Read(value)
	l.blocked, l.parked, l.low, l.high = r.Bool(), r.Int(), Ref(r.Uint()), Ref(r.Uint())
	return r.OK()
}
