// Package pace limits a rate on the broker's clock.
package pace

import (
	"time"

	"github.com/cockroachdb/tokenbucket"

	"github.com/pocketmq/mq/internal/clock"
)

// Pacer saves up for a burst of 10 ms at most. It is not safe for concurrent use.
type Pacer struct{ bucket tokenbucket.TokenBucket }

// New returns a pacer, or nil if perSecond sets no limit.
func New(c clock.Clock, perSecond float64) *Pacer {
	if !(perSecond > 0 && perSecond < 1e12) {
		return nil
	}
	p := new(Pacer)
	now := func() time.Time { return time.Unix(0, int64(c.Elapsed())) }
	p.bucket.InitWithNowFn(tokenbucket.TokensPerSecond(max(perSecond, 1e-9)), tokenbucket.Tokens(max(perSecond/100, 1)), now)
	return p
}

// Pause returns how long it is until a message may go, or zero.
func (p *Pacer) Pause() time.Duration {
	ok, pause := p.bucket.TryToFulfill(1)
	if ok {
		p.bucket.Adjust(1)
	}
	return pause
}

// Spend lets n messages go. Those beyond the burst lengthen the next pause.
func (p *Pacer) Spend(n int) { p.bucket.Adjust(-tokenbucket.Tokens(n)) }

// Limiter makes concurrent callers wait for a Pacer, one after another.
type Limiter struct {
	clock clock.Clock
	turn  chan struct{} // holds a token while nobody has the turn, which guards the pacer
	pacer *Pacer
}

// NewLimiter returns nil if perSecond sets no limit.
func NewLimiter(c clock.Clock, perSecond float64) *Limiter {
	pacer := New(c, perSecond)
	if pacer == nil {
		return nil
	}
	l := &Limiter{c, make(chan struct{}, 1), pacer}
	l.turn <- struct{}{}
	return l
}

// Wait returns once n messages may go. It waits for each event through await, whose error ends it.
func (l *Limiter) Wait(n int, await func(event <-chan struct{}) error) error {
	if err := await(l.turn); err != nil {
		return err
	}
	defer func() { l.turn <- struct{}{} }()
	for pause := l.pacer.Pause(); pause > 0; pause = l.pacer.Pause() {
		over := make(chan struct{})
		timer := l.clock.AfterFunc(pause, func() { close(over) })
		if err := await(over); err != nil {
			timer.Stop()
			return err
		}
	}
	l.pacer.Spend(n)
	return nil
}
