// Package topiclog stores the messages of one topic.
//
// All queues of a topic share one log, in which each message has a sequence number beside its queue
// and offset. A commit therefore appends one value for each topic, a consumer group needs one cursor,
// and a message group keeps its order when the number of queues changes.
//
// Trimming moves the log's start. Messages that must outlive their neighbours are kept where they are, and
// stay readable. Any message can also be removed in place.
//
// These invariants hold between calls:
//
//   - Sequence numbers, and the offsets in each queue, rise by one and are never reused.
//   - Start <= End <= Appended. Reads see nothing from End on, so they never see a message that is not confirmed.
//   - Retention removes no message that a subscriber still needs.
//   - A message's index entries, trace events and dispositions go in the same batch as the message.
//
// A log is guarded by its journal's lock. Its reads may run in the journal's probes.
package topiclog

import (
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// MaxQueues is the most queues that a topic can have. Stored refs to messages are built on it, so it is part of
// the format.
const MaxQueues = 1024

// Message is a stored message. Its payload must not be changed.
type Message struct {
	Seq     uint64
	Queue   int
	Offset  int64
	Payload record.Payload
	chunk   *chunk
}

// At returns when the message entered its queue.
func (m Message) At() clock.Instant { return m.chunk.at }

// Tally sums up the messages before some point in a log.
type Tally struct {
	Seq     uint64  // their number, which is the sequence number at that point
	Bytes   int64   // the size of their payloads
	Offsets []int64 // their number in each queue
	// Below these sequence numbers lie all with an index entry, and all meant for one group only.
	indexed, targeted uint64
	extents
}

// extents are the sequence numbers below which lie all messages with a priority or tenant, and all with a message group.
type extents struct{ classed, grouped uint64 }

func (e extents) of(fields record.Field) uint64 {
	if fields == record.Group {
		return e.grouped
	}
	return e.classed
}

func (e extents) appendTo(w codec.Writer) codec.Writer { return w.Uint(e.classed).Uint(e.grouped) }

// Offset returns the number of messages in one queue.
func (t *Tally) Offset(queue int) int64 {
	if queue >= len(t.Offsets) {
		return 0
	}
	return t.Offsets[queue]
}

func (t *Tally) count(queue, size int) {
	for len(t.Offsets) <= queue {
		t.Offsets = append(t.Offsets, 0)
	}
	t.Seq++
	t.Bytes += int64(size)
	t.Offsets[queue]++
}

func (t *Tally) appendTo(w codec.Writer) codec.Writer {
	return w.Uint(t.Seq).Int(t.Bytes).Ints(t.Offsets).Uint(t.indexed).Uint(t.targeted)
}

func (t *Tally) read(r *codec.Reader) {
	*t = Tally{r.Uint(), r.Int(), r.Ints(t.Offsets), r.Uint(), r.Uint(), extents{}}
	t.grouped = t.Seq // Format 1 has no extents.
}

func (t *Tally) clone() Tally {
	c := *t
	c.Offsets = slices.Clone(t.Offsets)
	return c
}

// Log is the messages of one topic.
type Log struct {
	id          keys.ID
	epoch       record.Epoch
	journal     *journal.Journal
	cache       *Cache
	subscribers Subscribers
	prefix      keys.Key // of the chunks

	bounds
	visible Tally // what is confirmed; subscribers see no further
	next    Tally // what has been appended

	open        *builder // nil between commits
	unconfirmed []sealedChunk
	cached      []*chunk // in order
	recent      *chunk   // the chunk that was read last
	emptyTail   keys.Key // of a newest chunk that has no messages left, or nil
	oldest      uint64   // no message lies below it; saves scanning over tombstones
	// annotatedEnd is above all messages with a trace event or a disposition.
	annotatedEnd uint64
	stragglers   stragglers
	commitPass   commitPass
}

type sealedChunk struct {
	*chunk
	ticket journal.Ticket
}

// New returns the empty log of a topic. Unless the topic is new, call Load next.
func New(j *journal.Journal, cache *Cache, id keys.ID, epoch record.Epoch, r Subscribers) *Log {
	return &Log{
		id: id, epoch: epoch, journal: j, cache: cache, subscribers: r, prefix: keys.In(id, keys.Chunks),
		stragglers: stragglers{oldest: Never},
	}
}

// Load reads where the log starts and ends.
func (l *Log) Load() {
	l.loadBounds()
	l.visible = l.start.clone()
	l.journal.ScanBack(l.prefix.Uint(l.start.Seq), l.prefix.End(), func(key, value []byte) bool {
		c, ok := decodeChunk(keys.Last(key), value)
		if !ok || !c.readTally(&l.visible) {
			l.journal.Corrupt(key)
		} else if live, _ := c.sizes(); live == 0 {
			l.emptyTail = slices.Clone(key)
		}
		return false
	})
	l.next = l.visible.clone()
	l.annotatedEnd = l.visible.Seq
}

// Start sums up what has been trimmed. From there to End, only Remove leaves gaps.
func (l *Log) Start() *Tally { return &l.start }

// Oldest returns a sequence number that no message lies before. It is Start unless some have been kept.
func (l *Log) Oldest() uint64 {
	if l.kept.count == 0 {
		return l.start.Seq
	}
	return l.oldest
}

// End sums up all confirmed messages.
func (l *Log) End() *Tally { return &l.visible }

// Appended sums up all messages, confirmed or not.
func (l *Log) Appended() *Tally { return &l.next }

// Count returns the number of confirmed messages that the log holds.
func (l *Log) Count() int64 { return int64(l.visible.Seq-l.start.Seq) + l.kept.count - l.holes.count }

// Bytes returns the size of the payloads that the log holds, unconfirmed ones included.
func (l *Log) Bytes() int64 { return l.next.Bytes - l.start.Bytes + l.kept.bytes - l.holes.bytes }

// UniformFrom returns the sequence number from which on there is no gap, and no message meant for
// one group only. From there, a backlog can be counted by subtraction.
func (l *Log) UniformFrom() uint64 { return max(l.denseFrom(), l.visible.targeted) }

// Extent returns a sequence number below which lie all confirmed messages that have record.Group, or any of record.Class.
func (l *Log) Extent(fields record.Field) uint64 { return l.visible.of(fields) }

// ID returns a message's ID.
func (l *Log) ID(m Message) record.ID {
	if id, ok := m.Payload.MovedID(); ok {
		return id
	}
	return record.NewID(m.chunk.epoch, l.id, m.Seq)
}

// Append adds the message whose payload is head followed by body. Call Seal before the journal's
// batch closes, and Publish once it is confirmed.
func (l *Log) Append(queue int, head record.Payload, body []byte, now clock.Instant) (seq uint64, offset int64) {
	if l.open != nil && now.Steady-l.open.opened >= int64(time.Millisecond) {
		l.Seal() // a chunk's messages share one time
	}
	if l.open == nil {
		l.open = l.cache.builder()
		l.open.opened = now.Steady
	}
	seq, offset = l.next.Seq, l.next.Offset(queue)
	l.open.at = now
	l.open.add(queue, offset, head, body)
	l.next.count(queue, len(head)+len(body))
	if head.Has(record.Keys | record.MovedID) {
		l.next.indexed = l.next.Seq
		for key := range l.indexKeys(seq, head) {
			l.journal.Set(key, nil)
		}
	}
	if head.Has(record.OnlyFor) {
		l.next.targeted = l.next.Seq
	}
	if head.Has(record.Class) {
		l.next.classed = l.next.Seq
	}
	if head.Has(record.Group) {
		l.next.grouped = l.next.Seq
	}
	if len(l.open.data) >= chunkBytes {
		l.Seal()
	}
	return seq, offset
}

// Seal hands the messages appended so far to the journal.
func (l *Log) Seal() {
	if l.open == nil {
		return
	}
	c := l.open.finish(l.epoch, &l.next)
	l.cache.recycle(l.open)
	l.open = nil
	l.journal.Set(l.prefix.Uint(c.end()-1), c.data)
	if l.emptyTail != nil {
		l.journal.Delete(l.emptyTail)
		l.emptyTail = nil
	}
	l.unconfirmed = append(l.unconfirmed, sealedChunk{c, l.journal.Ticket()})
}

// Publish shows subscribers the messages of the batches up to t. With keep, it also caches them, because
// somebody is about to read them. It reports whether the log still has unconfirmed messages.
func (l *Log) Publish(t journal.Ticket, keep bool) (more bool) {
	n := 0
	for ; n < len(l.unconfirmed) && l.unconfirmed[n].ticket <= t; n++ {
		if keep {
			l.remember(l.unconfirmed[n].chunk)
		}
	}
	if n > 0 {
		l.unconfirmed[n-1].readTally(&l.visible)
		l.unconfirmed = slices.Delete(l.unconfirmed, 0, n)
	}
	return l.visible.Seq < l.next.Seq
}

// Destroy removes everything that is stored under the topic.
func (l *Log) Destroy() {
	l.journal.DeleteRange(keys.Of(l.id), keys.Of(l.id).End())
	l.open, l.unconfirmed, l.next = nil, nil, l.visible
	l.bounds = bounds{start: l.visible}
}
