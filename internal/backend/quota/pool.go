package quota

import (
	"context"
	"slices"
	"sync"
	"time"
)

// pool is a number of bytes that shares take as they need them.
//
// A share grows only while the rest of its claim would fit too, as in the banker's algorithm. So the share that has
// grown last can always finish, and shares never wait for one another in a circle. To hold more than half of the pool,
// or to grow past its claim when the pool is full, a share has to be the one overdrawer, which never waits.
//
// A share that holds nothing yet waits behind all others that do, so a large one does not starve. It may draw on a
// reserve instead, if that can cover it whole, so a modest one does not wait behind large or slow ones.
type pool struct {
	limit int64

	mu        sync.Mutex
	used      int64
	reserved  int64 // of the reserve, which is an eighth on top of the limit
	overdrawn bool
	waiters   []*waiter
}

// share is what one request or answer has of a pool. Its sizes are those beyond freeBytes. Only its owner changes it,
// or the pool while the owner waits.
type share struct {
	pool      *pool
	claim     int64 // what it expects to need in the end
	held      int64
	reserved  int64
	overdraws bool
}

type waiter struct {
	share   *share
	want    int64
	granted chan struct{}
}

func (s *share) size() int64 { return s.held + s.reserved }

// grant makes a share as large as wanted, if the rules allow. Behind is set if another share waits ahead of it.
func (p *pool) grant(s *share, want int64, behind bool) bool {
	more, rest := want-s.size(), max(want, s.claim)-s.size()
	half := p.limit / 2
	fits := s.held >= half || min(rest, half-s.held) <= p.limit-p.used
	switch inTurn := s.held > 0 || !behind; {
	case s.overdraws, inTurn && fits && s.held+more <= half:
	case inTurn && !p.overdrawn && (fits || s.held > 0 && want > s.claim):
		p.overdrawn, s.overdraws = true, true
	case p.reserved+rest <= p.limit/8:
		p.reserved += rest
		s.reserved += rest
		return true
	default:
		return false
	}
	p.used += more
	s.held += more
	return true
}

// wake serves the waiters that it can: first those that have begun, since they free what they hold as they finish.
func (p *pool) wake() {
	behind := false
	for _, begun := range []bool{true, false} {
		p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
			if (w.share.held > 0) != begun {
				return false
			}
			if !p.grant(w.share, w.want, behind) {
				behind = true
				return false
			}
			close(w.granted)
			return true
		})
	}
}

// available returns how much a new share could take without waiting.
func (p *pool) available() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	reserve := p.limit/8 - p.reserved
	if len(p.waiters) > 0 {
		return reserve
	}
	return max(p.limit-p.used, reserve)
}

// tryGrow reports whether the share is as large as wanted, or could be made so at once.
func (s *share) tryGrow(want int64) bool {
	if want <= s.size() {
		return true
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.pool.grant(s, want, len(s.pool.waiters) > 0)
}

// grow waits until the share is as large as wanted, or returns ErrBusy when timeout fires.
func (s *share) grow(ctx context.Context, want int64, timeout <-chan time.Time) error {
	if want <= s.size() {
		return nil
	}
	p, w := s.pool, &waiter{share: s, want: want, granted: make(chan struct{})}
	p.mu.Lock()
	p.waiters = append(p.waiters, w)
	p.wake()
	p.mu.Unlock()

	err := ErrBusy
	select {
	case <-w.granted:
		return nil
	case <-timeout:
	case <-ctx.Done():
		err = ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter) bool { return other == w })
	p.wake()
	return err
}

// shrink gives back what the share has beyond a size.
func (s *share) shrink(size int64) {
	size = max(size, 0)
	if size >= s.size() {
		return
	}
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	reserved := min(s.reserved, size)
	held := size - reserved
	p.used -= s.held - held
	p.reserved -= s.reserved - reserved
	s.held, s.reserved = held, reserved
	if s.overdraws && held <= p.limit/2 {
		p.overdrawn, s.overdraws = false, false
	}
	p.wake()
}
