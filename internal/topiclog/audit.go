package topiclog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/audit"
	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/internal/trace"
)

// Audit checks that the stored entries of one log agree. The zero value is ready.
type Audit struct {
	stored                 bounds
	asideCount, asideBytes int64
	asideEnd               uint64
	holes                  int64
	mentioned              uint64 // the other tables refer only to lower sequence numbers
	behind                 Tally  // the last chunk's
	chunks                 int
}

// Visit takes the log's next entry, in key order.
func (a *Audit) Visit(e audit.Entry) error {
	number := codec.Read(e.Value)
	number.Int()
	switch e.Table {
	case keys.Bounds:
		if len(e.Key) > 0 || !a.stored.decode(e.Value) {
			return audit.Malformed("the log's start")
		}
	case keys.Chunks:
		return a.visitChunk(e)
	case keys.Aside:
		c, ok := auditChunk(e, new(Tally))
		if !ok || len(c.starts) != 1 {
			return audit.Malformed("a set-aside message")
		}
		a.asideCount, a.asideBytes, a.asideEnd = a.asideCount+1, a.asideBytes+int64(len(c.message(c.first).Payload)), c.end()
	case keys.Holes:
		if len(e.Key) != 8 || !number.OK() {
			return audit.Malformed("the note of a removed message")
		}
		if a.mention(e.Key); keys.Last(e.Key) >= a.stored.start.Seq {
			a.holes++
		}
	case keys.Late:
		if len(e.Key) != 8 || !number.OK() {
			return audit.Malformed("the note of a straggler")
		}
	case keys.ByID, keys.ByKey:
		if len(e.Key) <= 8 || len(e.Value) > 0 {
			return audit.Malformed("an index entry")
		}
		a.mention(e.Key)
	case keys.Trace:
		if _, ok := trace.Decode(e.Value); !ok || len(e.Key) != 16 {
			return audit.Malformed("a trace event")
		}
		a.mention(e.Key[:8])
	case keys.Fates:
		r := codec.Read(e.Value)
		_, _, _, _ = r.Uint(), r.Uint(), r.Int(), r.Text()
		if !r.OK() || len(e.Key) != 16 {
			return audit.Malformed("the fate of a message")
		}
		a.mention(e.Key[:8])
	default:
		return audit.ErrNoTable
	}
	return nil
}

func (a *Audit) mention(key []byte) { a.mentioned = max(a.mentioned, keys.Last(key)+1) }

func auditChunk(e audit.Entry, behind *Tally) (*chunk, bool) {
	if len(e.Key) != 8 {
		return nil, false
	}
	c, ok := decodeChunk(keys.Last(e.Key), e.Value)
	return c, ok && c.readTally(behind) && len(behind.Offsets) <= MaxQueues
}

func (a *Audit) visitChunk(e audit.Entry) error {
	var behind Tally
	c, ok := auditChunk(e, &behind)
	if !ok {
		return audit.Malformed("a chunk of messages")
	}
	// Walk back from the chunk's own tally, which must lead to that of the one before.
	before := behind.clone()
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
		before.Seq, before.Bytes, before.Offsets[m.Queue] = m.Seq, before.Bytes-int64(len(m.Payload)), m.Offset
	}
	switch {
	case a.chunks == 0 && c.first > a.stored.start.Seq:
		return fmt.Errorf("messages %d to %d are missing", a.stored.start.Seq, c.first-1)
	case a.chunks > 0 && c.first > a.behind.Seq:
		return fmt.Errorf("messages %d to %d are missing", a.behind.Seq, c.first-1)
	case a.chunks > 0 && !before.same(&a.behind):
		return fmt.Errorf("the chunk from message %d on does not follow the one before it", c.first)
	}
	a.behind, a.chunks = behind, a.chunks+1
	return nil
}

// same reports whether two tallies count the same messages.
func (t *Tally) same(u *Tally) bool {
	used := func(offsets []int64) []int64 {
		for len(offsets) > 0 && offsets[len(offsets)-1] == 0 {
			offsets = offsets[:len(offsets)-1]
		}
		return offsets
	}
	return t.Seq == u.Seq && t.Bytes == u.Bytes && slices.Equal(used(t.Offsets), used(u.Offsets))
}

// Finish compares the totals, after the last entry.
func (a *Audit) Finish() error {
	switch {
	case a.asideEnd > a.stored.start.Seq:
		return errors.New("a set-aside message lies past the log's start")
	case a.mentioned > a.End():
		return fmt.Errorf("an index entry, trace event or note refers to message %d, but the log ends at %d", a.mentioned-1, a.End())
	}
	return cmp.Or(
		audit.Equal("set-aside messages", a.asideCount, a.stored.asideCount),
		audit.Equal("bytes of set-aside messages", a.asideBytes, a.stored.asideBytes),
	)
}

// End returns the sequence number behind the last message.
func (a *Audit) End() uint64 { return max(a.stored.start.Seq, a.behind.Seq) }

// Count returns the number of messages that the log holds.
func (a *Audit) Count() int64 { return int64(a.End()-a.stored.start.Seq) + a.asideCount - a.holes }
