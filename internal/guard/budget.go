package guard

import (
	"io"
	"sync"
	"sync/atomic"
)

// freeBytes is how much of each request a budget ignores, so that acks and heartbeats pass while it is spent.
const freeBytes = 32 << 10

// Budget limits the bytes of all requests that are being read or served. It counts them as they arrive, so a length
// that is only declared takes nothing. A request that does not fit is refused: if it waited with what it has, several
// could wait for one another.
type Budget struct {
	limit   int64
	refusal func() error
	used    atomic.Int64
}

// NewBudget returns a budget beyond which reads fail with an error from refusal.
func NewBudget(limit int64, refusal func() error) *Budget {
	return &Budget{limit: limit, refusal: refusal}
}

// Share returns a share that is empty.
func (b *Budget) Share() *Share { return &Share{budget: b} }

// Share is what one request at a time has of a budget. It is safe for concurrent use.
type Share struct {
	budget *Budget

	mu         sync.Mutex
	read, held int64
	closed     bool
}

// Count returns a reader that adds what it reads to the share. Bytes that do not fit are lost, and release the share.
func (s *Share) Count(r io.Reader) io.Reader { return counted{r, s} }

type counted struct {
	io.Reader
	share *Share
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if !c.share.add(int64(n)) {
		c.share.Release()
		return 0, c.share.budget.refusal()
	}
	return n, err
}

func (s *Share) add(n int64) (fits bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.read += n
	more := s.read - freeBytes - s.held
	if more <= 0 || s.closed {
		return true
	}
	s.held += more
	return s.budget.used.Add(more) <= s.budget.limit
}

// Release empties the share, for the next request.
func (s *Share) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held > 0 {
		s.budget.used.Add(-s.held)
	}
	s.read, s.held = 0, 0
}

// Close releases the share for good. A read that ends later, as a proxy's may, takes nothing.
func (s *Share) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.Release()
}
