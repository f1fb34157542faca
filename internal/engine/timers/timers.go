// Package timers stores the delayed messages of one topic, in the order in which they fall due. Memory
// holds only their totals, and a place that none lies before. A timer, its entry in the index by ID and the totals change
// in the same batch. A Set is guarded by its journal's lock.
package timers

import (
	"encoding/binary"
	"math"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// Never is later than any time.
const Never = math.MaxInt64

// Place orders timers: by due time, and equal ones by a serial number that rises with each.
type Place struct {
	Due    int64
	Serial uint64
}

func (p Place) before(q Place) bool { return p.Due < q.Due || p.Due == q.Due && p.Serial < q.Serial }

// Timer is a stored delayed message.
type Timer struct {
	Place Place
	record.Waiting
}

// Set is the delayed messages of one topic.
type Set struct {
	journal      *journal.Journal
	byTime, byID keys.Key
	total        keys.Key

	count, bytes int64
	head         Place // no timer lies before it, so a scan can start past the tombstones
	changed      bool
}

// New returns the empty set of a topic. Unless the topic is new, call Load next.
func New(j *journal.Journal, topic keys.ID) *Set {
	s := &Set{journal: j, byTime: keys.In(topic, keys.Timers), byID: keys.In(topic, keys.TimerIDs), total: keys.In(topic, keys.TimerTotal)}
	s.head.Due = Never
	return s
}

// Load reads the totals.
func (s *Set) Load() {
	if value, ok := s.journal.Get(s.total); ok && !s.decodeTotal(value) {
		s.journal.Corrupt(s.total)
	}
}

func (s *Set) encodeTotal() []byte {
	return codec.Writer(nil).Int(s.count).Int(s.bytes).Int(s.head.Due).Uint(s.head.Serial)
}

func (s *Set) decodeTotal(value []byte) bool {
	r := codec.Read(value)
	s.count, s.bytes, s.head = r.Int(), r.Int(), Place{r.Int(), r.Uint()}
	return r.OK()
}

// Save writes the totals. Call it before the batch with a change closes.
func (s *Set) Save() {
	if s.changed {
		s.changed = false
		s.journal.Set(s.total, s.encodeTotal())
	}
}

// Count returns the number of timers.
func (s *Set) Count() int64 { return s.count }

// Bytes returns the size of their payloads.
func (s *Set) Bytes() int64 { return s.bytes }

// Next returns a time before which nothing falls due, or Never.
func (s *Set) Next() int64 { return s.head.Due }

// Last returns when the last timer is due, or zero if there is none.
func (s *Set) Last() (due int64) {
	if s.count > 0 {
		s.journal.ScanBack(s.byTime, s.byTime.End(), func(key, _ []byte) bool {
			at, _ := keys.LastTwo(key)
			due = int64(at)
			return false
		})
	}
	return due
}

func (s *Set) key(p Place) keys.Key { return s.byTime.Two(uint64(p.Due), p.Serial) }

// idKey has the place too, since messages whose client chose their ID may share it.
func (s *Set) idKey(id record.ID, p Place) keys.Key {
	key := append(append(make(keys.Key, 0, len(s.byID)+len(id)+16), s.byID...), id[:]...)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, uint64(p.Due)), p.Serial)
}

// Add stores a timer.
func (s *Set) Add(w record.Waiting, serial uint64) {
	place := Place{w.Due, serial}
	s.journal.Set(s.key(place), w.Encode())
	s.journal.Set(s.idKey(w.ID(), place), nil)
	s.countIn(place, len(w.Payload))
}

func (s *Set) countIn(place Place, size int) {
	s.count++
	s.bytes += int64(size)
	s.changed = true
	if place.before(s.head) {
		s.head = place
	}
}

// Remove deletes a timer.
func (s *Set) Remove(t *Timer) {
	s.journal.Delete(s.key(t.Place))
	s.journal.Delete(s.idKey(t.ID(), t.Place))
	s.count--
	s.bytes -= int64(len(t.Payload))
	s.changed = true
	if s.count == 0 {
		s.head = Place{Due: Never}
	}
}

// Has reports whether a message has a timer.
func (s *Set) Has(id record.ID) bool { return s.keyOf(id) != nil }

// Find returns the first timer of a message.
func (s *Set) Find(id record.ID) (Timer, bool) {
	key := s.keyOf(id)
	if key == nil {
		return Timer{}, false
	}
	value, _ := s.journal.Get(key)
	return s.decode(key, value)
}

func (s *Set) keyOf(id record.ID) keys.Key {
	if s.count == 0 {
		return nil
	}
	prefix := s.byID.Bytes(id[:])
	if entry := s.journal.First(prefix, prefix.End()); entry != nil {
		return s.byTime.Bytes(entry[len(prefix):])
	}
	return nil
}

func (s *Set) decode(key, value []byte) (t Timer, ok bool) {
	t.Waiting, ok = record.DecodeWaiting(value)
	if !ok || len(key) != len(s.byTime)+16 {
		s.journal.Corrupt(key)
		return t, false
	}
	t.Place = Place{t.Due, keys.Last(key)}
	return t, true
}

// Scan visits the timers from a place on, until visit returns false. Visit must not read the journal.
func (s *Set) Scan(from Place, visit func(*Timer) bool) {
	if from.before(s.head) {
		from = s.head
	}
	if s.count == 0 {
		return
	}
	s.journal.Scan(s.key(from), s.byTime.End(), func(key, value []byte) bool {
		t, ok := s.decode(key, value)
		return ok && visit(&t)
	})
}

// Due returns the first timers that are due, up to a count and about a size, and the place of the next.
func (s *Set) Due(now int64, count, size int) (due []Timer, next Place) {
	next = Place{Due: Never}
	s.Scan(s.head, func(t *Timer) bool {
		if t.Due > now {
			next = t.Place
			return false
		}
		due = append(due, *t)
		size -= len(t.Payload)
		if len(due) == count || size <= 0 {
			next = Place{t.Due, t.Place.Serial + 1}
			return false
		}
		return true
	})
	return due, next
}

// Take removes what Due has returned.
func (s *Set) Take(due []Timer, next Place) {
	s.head = next
	s.changed = true
	for i := range due {
		s.Remove(&due[i])
	}
}
