package topiclog

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/record"
)

// chunkBytes is the size at which a chunk is closed.
const chunkBytes = 32 << 10

// chunk is one stored value: consecutive messages of one commit.
//
// Each message is its queue, its offset and its payload. The placeholder of a removed one has an empty payload, and then
// the size that it had. A trailer follows, and then its length in two bytes. The trailer describes the log as it was after
// the chunk, so the newest chunk is all that opening has to read, and the chunks can be searched by time, size or offset.
type chunk struct {
	first  uint64 // sequence number of the first message
	from   uint64 // no other chunk lies between this sequence number and first
	epoch  record.Epoch
	at     clock.Instant
	data   []byte
	starts []uint32 // of each message in data
	tally  []byte   // the encoded Tally, within data
	states []state  // of each message; nil if all are present
}

// state says whether a message has been removed from its chunk, and how that is stored.
type state uint8

const (
	present  state = iota
	noMarker       // It is not stored yet, or goes without saying.
	hasMarker
	placeholder
)

// has reports whether a message that the chunk holds is present.
func (c *chunk) has(seq uint64) bool { return c.states == nil || c.states[seq-c.first] == present }

func (c *chunk) setState(seq uint64, s state) {
	if c.states == nil {
		c.states = make([]state, len(c.starts))
	}
	c.states[seq-c.first] = s
}

// covers reports whether this is the first chunk that ends above seq.
func (c *chunk) covers(seq uint64) bool { return c.from <= seq && seq < c.end() }

// size returns that of a message's payload, even if only a placeholder is left.
func (c *chunk) size(seq uint64) int64 {
	r := codec.Read(c.data[c.starts[seq-c.first]:])
	_, _ = r.Uint(), r.Uint()
	if size := r.Uint(); size > 0 {
		return int64(size)
	}
	return int64(r.Uint())
}

// sizes returns the bytes of the payloads that are present, and of the others that are still stored.
func (c *chunk) sizes() (live, garbage int64) {
	for seq := c.first; seq < c.end(); seq++ {
		switch {
		case c.has(seq):
			live += c.size(seq)
		case c.states[seq-c.first] != placeholder:
			garbage += c.size(seq)
		}
	}
	return live, garbage
}

// withPlaceholders returns the chunk's value without the payloads of the removed messages.
func (c *chunk) withPlaceholders() []byte {
	var w codec.Writer
	for seq := c.first; seq < c.end(); seq++ {
		m := c.message(seq)
		w = w.Uint(uint64(m.Queue)).Uint(uint64(m.Offset))
		if c.has(seq) {
			w = w.Bytes(m.Payload)
		} else {
			w = w.Uint(0).Uint(uint64(c.size(seq)))
		}
	}
	return append(w, c.data[trailerStart(c.data):]...)
}

func trailerStart(value []byte) int {
	return len(value) - 2 - int(binary.LittleEndian.Uint16(value[len(value)-2:]))
}

func (c *chunk) end() uint64 { return c.first + uint64(len(c.starts)) }

func (c *chunk) holds(seq uint64) bool { return seq-c.first < uint64(len(c.starts)) }

// cost is what the chunk counts for in the cache.
func (c *chunk) cost() int64 { return int64(len(c.data) + 4*len(c.starts) + 160) }

func (c *chunk) message(seq uint64) (m Message) {
	c.read(seq, &m)
	return m
}

// read need not check, since the chunk has been built here or has passed decodeChunk.
func (c *chunk) read(seq uint64, m *Message) {
	data := c.data[c.starts[seq-c.first]:]
	queue, i := binary.Uvarint(data)
	offset, j := binary.Uvarint(data[i:])
	size, k := binary.Uvarint(data[i+j:])
	m.Seq, m.Queue, m.Offset, m.Payload, m.chunk = seq, int(queue), int64(offset), data[i+j+k:][:size:size], c
}

// readTally sets t to the state of the log behind the chunk.
func (c *chunk) readTally(t *Tally) bool {
	r := codec.Read(c.tally)
	t.read(&r)
	if len(r.Rest()) > 2 { // The trailer's length follows.
		t.extents = extents{r.Uint(), r.Uint()}
	}
	return r.OK() && t.Seq == c.end()
}

// builder gathers the messages of the next chunk.
type builder struct {
	data   codec.Writer
	starts []uint32
	opened int64 // steady time of the first message
	at     clock.Instant
}

func (b *builder) add(queue int, offset int64, head record.Payload, body []byte) {
	b.starts = append(b.starts, uint32(len(b.data)))
	b.data = b.data.Uint(uint64(queue)).Uint(uint64(offset)).Uint(uint64(len(head) + len(body)))
	b.data = append(append(b.data, head...), body...)
}

// finish returns the chunk that ends at behind, and empties the builder.
func (b *builder) finish(epoch record.Epoch, after *Tally) *chunk {
	messagesEnd := len(b.data)
	w := b.data.Uint(uint64(epoch)).Int(b.at.Steady).Int(b.at.Skew)
	tallyStart := len(w)
	w = after.extents.appendTo(after.appendTo(w))
	w = binary.LittleEndian.AppendUint16(w, uint16(len(w)-messagesEnd))

	c := &chunk{first: after.Seq - uint64(len(b.starts)), epoch: epoch, at: b.at, data: w, starts: slices.Clone(b.starts)}
	c.from = c.first
	b.data, b.starts = nil, b.starts[:0]
	if cap(w) <= 4*chunkBytes { // keep the buffer, unless a large message has blown it up
		c.data, b.data = bytes.Clone(w), w[:0]
	}
	c.tally = c.data[tallyStart:]
	return c
}

// decodeChunk checks the value stored under the sequence number last, and keeps it.
func decodeChunk(last uint64, value []byte) (*chunk, bool) {
	if len(value) < 2 {
		return nil, false
	}
	messagesEnd := trailerStart(value)
	if messagesEnd <= 0 {
		return nil, false
	}
	c := &chunk{data: value}
	r := codec.Read(c.data[messagesEnd:])
	c.epoch, c.at = record.Epoch(r.Uint()), clock.Instant{Steady: r.Int(), Skew: r.Int()}
	c.tally = r.Rest()
	if !r.OK() {
		return nil, false
	}
	var placeholders []uint64
	for r = codec.Read(c.data[:messagesEnd]); len(r.Rest()) > 0; {
		c.starts = append(c.starts, uint32(messagesEnd-len(r.Rest())))
		queue, _, payload := r.Uint(), r.Uint(), record.Payload(r.Bytes())
		switch {
		case queue >= MaxQueues:
			return nil, false
		case len(payload) == 0 && r.Uint() > 0:
			placeholders = append(placeholders, uint64(len(c.starts)-1))
		case !payload.Valid():
			return nil, false
		}
	}
	c.first = last + 1 - uint64(len(c.starts))
	c.from = c.first
	for _, i := range placeholders {
		c.setState(c.first+i, placeholder)
	}
	return c, c.first <= last
}
