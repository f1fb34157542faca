package mq

import (
	"context"

	"github.com/pocketmq/mq/internal/clock/pace"
)

// limiter makes a producer's sends wait for its rate limit.
type limiter struct {
	turn  chan struct{} // holds a token while nobody has the turn, which guards the pacer
	pacer *pace.Pacer
}

// newLimiter returns nil if there is no limit.
func newLimiter(b *Broker, perSecond float64) *limiter {
	pacer := pace.New(b.clock, perSecond)
	if pacer == nil {
		return nil
	}
	l := &limiter{make(chan struct{}, 1), pacer}
	l.turn <- struct{}{}
	return l
}

// pace returns once n messages may go.
func (p *Producer) pace(ctx context.Context, n int) error {
	l := p.limiter
	if err := p.await(ctx, l.turn); err != nil {
		return err
	}
	defer func() { l.turn <- struct{}{} }()
	for pause := l.pacer.Pause(); pause > 0; pause = l.pacer.Pause() {
		over := make(chan struct{})
		timer := p.broker.clock.AfterFunc(pause, func() { close(over) })
		if err := p.await(ctx, over); err != nil {
			timer.Stop()
			return err
		}
	}
	l.pacer.Spend(n)
	return nil
}

// await waits for an event, unless ctx, the producer or the broker ends first.
func (p *Producer) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-p.open.Done():
		return errProducerClosed
	case <-p.broker.Done():
		return p.broker.refusal()
	}
}
