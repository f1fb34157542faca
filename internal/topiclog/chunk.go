package topiclog

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/record"
)

// chunkBytes is the size at which a chunk is closed.
const chunkBytes = 32 << 10

// chunk is one stored value: consecutive messages of one commit. It never changes.
//
// Each message is its queue, its offset and its payload. A trailer follows, and then its length in
// two bytes. The trailer describes the log as it was behind the chunk, so the newest chunk is all that
// opening has to read, and the chunks can be searched by time, size or offset.
type chunk struct {
	first  uint64 // sequence number of the first message
	epoch  record.Epoch
	at     clock.Instant
	data   []byte
	starts []uint32 // of each message in data
	tally  []byte   // the encoded Tally, within data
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
func (b *builder) finish(epoch record.Epoch, behind *Tally) *chunk {
	messagesEnd := len(b.data)
	w := b.data.Uint(uint64(epoch)).Int(b.at.Steady).Int(b.at.Skew)
	tallyStart := len(w)
	w = behind.appendTo(w)
	w = binary.LittleEndian.AppendUint16(w, uint16(len(w)-messagesEnd))

	c := &chunk{first: behind.Seq - uint64(len(b.starts)), epoch: epoch, at: b.at, data: w, starts: slices.Clone(b.starts)}
	b.data, b.starts = nil, b.starts[:0]
	if cap(w) <= 4*chunkBytes { // keep the buffer, unless a large message has blown it up
		c.data, b.data = bytes.Clone(w), w[:0]
	}
	c.tally = c.data[tallyStart:]
	return c
}

// decodeChunk copies and checks the value stored under the sequence number last.
func decodeChunk(last uint64, value []byte) (*chunk, bool) {
	if len(value) < 2 {
		return nil, false
	}
	messagesEnd := len(value) - 2 - int(binary.LittleEndian.Uint16(value[len(value)-2:]))
	if messagesEnd <= 0 {
		return nil, false
	}
	c := &chunk{data: bytes.Clone(value)}
	r := codec.Read(c.data[messagesEnd:])
	c.epoch, c.at = record.Epoch(r.Uint()), clock.Instant{Steady: r.Int(), Skew: r.Int()}
	c.tally = r.Rest()
	if !r.OK() {
		return nil, false
	}
	for r = codec.Read(c.data[:messagesEnd]); len(r.Rest()) > 0; {
		c.starts = append(c.starts, uint32(messagesEnd-len(r.Rest())))
		queue, _, payload := r.Uint(), r.Uint(), record.Payload(r.Bytes())
		if queue >= MaxQueues || !payload.Valid() {
			return nil, false
		}
	}
	c.first = last + 1 - uint64(len(c.starts))
	return c, c.first <= last
}
