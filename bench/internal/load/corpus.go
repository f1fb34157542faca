package load

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
)

const (
	seqBytes = 8
	// poolBytes is far beyond any compression window. The pool also stands in for the heap of a
	// host program: without one, systems that allocate much would collect garbage all the time.
	poolBytes = 16 << 20
)

// corpus defines the body of every message: its sequence number, then random bytes. The seed is
// fixed, so that one process can check what another wrote.
type corpus struct {
	bodyBytes int
	pool      []byte
}

func newCorpus(bodyBytes int) *corpus {
	pool := make([]byte, poolBytes+bodyBytes)
	_, _ = rand.NewChaCha8([32]byte{'m', 'q'}).Read(pool) // never fails
	return &corpus{bodyBytes: bodyBytes, pool: pool}
}

// buffers returns room for n bodies.
func (c *corpus) buffers(n int) [][]byte {
	bodies := make([][]byte, n)
	for i := range bodies {
		bodies[i] = make([]byte, c.bodyBytes)
	}
	return bodies
}

// write fills bodies with consecutive messages, starting at first.
func (c *corpus) write(bodies [][]byte, first int64) {
	for i, body := range bodies {
		seq := uint64(first) + uint64(i)
		binary.LittleEndian.PutUint64(body, seq)
		copy(body[seqBytes:], c.filler(seq))
	}
}

// read returns the sequence number in body, and whether every byte of body is as it was written.
func (c *corpus) read(body []byte) (seq uint64, intact bool) {
	if len(body) != c.bodyBytes {
		return 0, false
	}
	seq = binary.LittleEndian.Uint64(body)
	return seq, bytes.Equal(body[seqBytes:], c.filler(seq))
}

func (c *corpus) filler(seq uint64) []byte {
	return c.pool[seq*uint64(c.bodyBytes)%poolBytes:][:c.bodyBytes-seqBytes]
}
