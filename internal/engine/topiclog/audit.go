package topiclog

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// Audit checks that the stored entries of one log agree. The zero value is ready.
type Audit struct {
	stored   bounds
	complete bool // The bounds are not of format 1.
	moved    sum  // the messages that format 1 has copied aside
	movedEnd uint64

	markers    codec.Writer // the sequence numbers, each less the one before
	lastMarker uint64
	unread     uint64 // the number from which the rest of markers counts

	kept, held  sum    // the messages in chunks, before the start and from there on
	referredEnd uint64 // the other tables refer only to lower sequence numbers
	after       Tally  // the last chunk's
	chunks      int

	results, namedResults int64 // those that are stored, and the dispositions that name one
}

// Visit takes the log's next entry, in key order.
func (a *Audit) Visit(e audit.Entry) error {
	number := codec.Read(e.Value)
	size := number.Int()
	switch e.Table {
	case keys.Bounds:
		var ok bool
		a.complete, ok = a.stored.decode(e.Value)
		if len(e.Key) > 0 || !ok {
			return audit.Malformed("the log's start")
		}
		if !a.complete {
			a.stored.asideEnd = a.stored.start.Seq
		}
	case keys.Chunks:
		return a.visitChunk(e)
	case keys.Aside:
		c, ok := auditChunk(e, new(Tally))
		if !ok || len(c.starts) != 1 {
			return audit.Malformed("a set-aside message")
		}
		a.moved.add(sum{1, c.size(c.first)}, 1)
		a.movedEnd = c.end()
	case keys.Holes:
		if len(e.Key) != 8 || !number.OK() {
			return audit.Malformed("the note of a removed message")
		}
		a.refer(e.Key)
		a.addMarker(keys.Last(e.Key), size)
	case keys.Late:
		if len(e.Key) != 8 || !number.OK() {
			return audit.Malformed("the note of a straggler")
		}
	case keys.ByID, keys.ByKey:
		if len(e.Key) <= 8 || len(e.Value) > 0 {
			return audit.Malformed("an index entry")
		}
		a.refer(e.Key)
	case keys.Trace:
		if _, ok := record.DecodeEvent(e.Value); !ok || len(e.Key) != 16 {
			return audit.Malformed("a trace event")
		}
		a.refer(e.Key[:8])
	case keys.Dispositions:
		flag, ok := resultFlag(e.Value)
		if !ok || len(e.Key) != 16 {
			return audit.Malformed("the fate of a message")
		}
		a.refer(e.Key[:8])
		if len(flag) > 0 {
			a.namedResults++
		}
	case keys.Results:
		if len(e.Key) != 16 || len(e.Value) == 0 {
			return audit.Malformed("the result of a message")
		}
		a.refer(e.Key[:8])
		a.results++
	default:
		return audit.ErrNoTable
	}
	return nil
}

func (a *Audit) addMarker(seq uint64, size int64) {
	a.markers = a.markers.Uint(seq - a.lastMarker)
	a.lastMarker = seq
	if !a.complete && seq >= a.stored.start.Seq {
		a.stored.holes.add(sum{1, size}, 1)
		a.stored.sparseEnd = seq + 1
	}
}

// count adds up the messages that are present in the next chunk.
func (a *Audit) count(c *chunk) {
	for len(a.markers) > 0 {
		r := codec.Read(a.markers)
		seq := a.unread + r.Uint()
		if seq >= c.end() {
			break
		}
		a.markers, a.unread = r.Rest(), seq
		if c.holds(seq) {
			c.setState(seq, hasMarker)
		}
	}
	for seq := max(c.first, a.stored.asideEnd); seq < c.end(); seq++ {
		switch {
		case !c.has(seq):
		case seq >= a.stored.start.Seq:
			a.held.add(sum{1, c.size(seq)}, 1)
		case seq < a.stored.sparseEnd:
			a.kept.add(sum{1, c.size(seq)}, 1)
		}
	}
}

func (a *Audit) refer(key []byte) { a.referredEnd = max(a.referredEnd, keys.Last(key)+1) }

func auditChunk(e audit.Entry, after *Tally) (*chunk, bool) {
	if len(e.Key) != 8 {
		return nil, false
	}
	c, ok := decodeChunk(keys.Last(e.Key), e.Value)
	return c, ok && c.readTally(after) && len(after.Offsets) <= MaxQueues
}

func (a *Audit) visitChunk(e audit.Entry) error {
	var after Tally
	c, ok := auditChunk(e, &after)
	if !ok {
		return audit.Malformed("a chunk of messages")
	}
	// Walk back from the chunk's own tally, which must lead to that of the one before.
	before := after.clone()
	for seq := c.end(); ; seq-- {
		if seq == a.stored.start.Seq && !before.same(&a.stored.start) {
			return fmt.Errorf("the log's start disagrees with the chunk that holds message %d", seq)
		}
		if seq == c.first {
			break
		}
		m := c.message(seq - 1)
		if m.Queue >= len(before.Offsets) || m.Offset != before.Offsets[m.Queue]-1 {
			return fmt.Errorf("the offsets of queue %d have a gap at offset %d", m.Queue, m.Offset)
		}
		before.Seq, before.Bytes, before.Offsets[m.Queue] = m.Seq, before.Bytes-c.size(m.Seq), m.Offset
	}
	dense := max(a.stored.start.Seq, a.stored.sparseEnd, a.after.Seq)
	switch {
	case c.first > dense:
		return fmt.Errorf("messages %d to %d are missing", dense, c.first-1)
	case a.chunks > 0 && c.first <= a.after.Seq && !before.same(&a.after):
		return fmt.Errorf("the chunk from message %d on does not follow the one before it", c.first)
	}
	a.count(c)
	a.after = after
	a.chunks++
	return nil
}

// same reports whether two tallies count the same messages.
func (t *Tally) same(u *Tally) bool {
	for queue := range max(len(t.Offsets), len(u.Offsets)) {
		if t.Offset(queue) != u.Offset(queue) {
			return false
		}
	}
	return t.Seq == u.Seq && t.Bytes == u.Bytes
}

// Finish compares the totals, after the last entry.
func (a *Audit) Finish() error {
	switch {
	case a.movedEnd > a.stored.asideEnd:
		return errors.New("a set-aside message lies past the log's start")
	case a.referredEnd > a.End():
		return fmt.Errorf("an index entry, trace event or note refers to message %d, but the log ends at %d", a.referredEnd-1, a.End())
	}
	kept, holes := a.moved, a.stored.holesBefore(&a.after, a.held)
	kept.add(a.kept, 1)
	return cmp.Or(
		audit.Equal("results of messages", a.results, a.namedResults),
		audit.Equal("messages kept before the log's start", kept.count, a.stored.kept.count),
		audit.Equal("bytes of messages kept before the log's start", kept.bytes, a.stored.kept.bytes),
		audit.Equal("messages removed from the log", holes.count, a.stored.holes.count),
		audit.Equal("bytes of messages removed from the log", holes.bytes, a.stored.holes.bytes),
	)
}

// End returns the sequence number behind the last message.
func (a *Audit) End() uint64 { return max(a.stored.start.Seq, a.after.Seq) }

// Count returns the number of messages that the log holds.
func (a *Audit) Count() int64 { return a.moved.count + a.kept.count + a.held.count }
