package mq

import (
	"context"
	"time"

	"github.com/cockroachdb/tokenbucket"
)

// limiter paces messages on the broker's clock. It saves up for a burst of 10 ms at most.
type limiter struct {
	broker *Broker
	turn   chan struct{} // holds a token while nobody has the turn, which guards the bucket
	bucket tokenbucket.TokenBucket
}

// newLimiter returns nil if there is no limit.
func newLimiter(b *Broker, perSecond float64) *limiter {
	if !(perSecond > 0 && perSecond < 1e12) {
		return nil
	}
	l := &limiter{broker: b, turn: make(chan struct{}, 1)}
	now := func() time.Time { return time.Unix(0, int64(b.clock.Elapsed())) }
	l.bucket.InitWithNowFn(tokenbucket.TokensPerSecond(max(perSecond, 1e-9)), tokenbucket.Tokens(max(perSecond/100, 1)), now)
	l.turn <- struct{}{}
	return l
}

// wait returns once n messages may go, or at once if closed is.
func (l *limiter) wait(ctx context.Context, closed <-chan struct{}, n int) error {
	return l.inTurn(ctx, closed, func() error {
		l.bucket.Adjust(-tokenbucket.Tokens(n))
		return nil
	})
}

// inTurn calls take once a message may go, and lets nobody else go meanwhile. Take spends the tokens.
func (l *limiter) inTurn(ctx context.Context, closed <-chan struct{}, take func() error) error {
	if ok, err := await(ctx, l.broker, closed, l.turn); !ok {
		return err
	}
	defer func() { l.turn <- struct{}{} }()
	for {
		ok, pause := l.bucket.TryToFulfill(1)
		if ok {
			l.bucket.Adjust(1)
			return take()
		}
		over := make(chan struct{})
		timer := l.broker.clock.AfterFunc(pause, func() { close(over) })
		if ok, err := await(ctx, l.broker, closed, over); !ok {
			timer.Stop()
			return err
		}
	}
}

// await waits for an event, and reports whether it came. If closed came first, there is no error.
func await(ctx context.Context, b *Broker, closed, event <-chan struct{}) (bool, error) {
	select {
	case <-event:
		return true, nil
	case <-closed:
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	case <-b.Done():
		return false, b.Err()
	}
}
