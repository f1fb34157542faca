package simulation

import (
	"context"
	"slices"

	"github.com/pocketmq/mq"
)

// handled returns the entry that a handler has, or -1.
func (sub *subscription) handled() int {
	return slices.IndexFunc(sub.progress, func(p progress) bool { return p.state == handling })
}

func (s *sim) push() {
	if sub := s.pickSubscription(func(sub *subscription) bool { return !sub.pull }); sub != nil {
		s.pushTo(sub, 1+s.rng.IntN(6), true)
	}
}

// pushTo runs a push consumer for a number of verdicts, and returns how many it has given. Unless it is rough
// they are all acks, and it ends with no crash. The handler waits to be told each verdict.
func (s *sim) pushTo(sub *subscription, limit int, rough bool) (given int) {
	c, err := s.broker.NewPushConsumer(s.ctx, groupNames[sub.group], sub.spec(), &mq.PushOptions{Concurrency: 1})
	s.check(err)
	arrivals, causes, returned, ended := make(chan *mq.Delivery, 1), make(chan error), make(chan error, 1), s.ended
	go func() {
		returned <- c.Run(s.ctx, func(ctx context.Context, d *mq.Delivery) error {
			arrivals <- d
			select {
			case cause := <-causes:
				return cause
			case <-ctx.Done():
			case <-ended:
			}
			return context.Canceled
		})
	}()

	acked := false
	s.rest()
	for d := s.awaitHandler(sub, arrivals); d != nil && given < limit && !s.machine.crashed(); d = s.awaitHandler(sub, arrivals) {
		v, sends := verdict{kind: ack}, draft{}
		if rough {
			v = s.pickVerdict()
			if v.kind == ack && s.oneIn(4) {
				sends = s.compose(1)
				d.SendOnAck(sends.messages...)
			}
		}
		d.SetResult(s.sight(&d.Record).result())
		s.logf("the handler says %v %v", v, sends)
		causes <- v.cause()
		s.expectHandled(sub, v, sends)
		s.conclude()
		given++
		acked = acked || v.kind == ack
	}
	if rough && s.oneIn(4) {
		s.crash()
	}
	s.check(c.Close())
	s.confirmIf(acked)
	s.check(<-returned)
	s.logf("close the push consumer")
	s.expect(func(m *model) { m.own(sub).release() })
	return given
}

// awaitHandler returns what the handler has been given, or nil.
func (s *sim) awaitHandler(sub *subscription, arrivals <-chan *mq.Delivery) *mq.Delivery {
	defer s.record()
	select {
	case d := <-arrivals:
		got := s.delivered(sub, d)
		s.logf("push %v to %v, attempt %d", got, sub, d.Attempt)
		s.expect(func(m *model) {
			m.ask(m.own(sub))
			m.deliver(m.own(sub), got, nil, 1)
		})
		return d
	default:
		s.logf("nothing to push to %v", sub)
		s.expect(func(m *model) {
			m.ask(m.own(sub))
			m.exhausted(m.own(sub))
		})
		return nil
	}
}

// expectHandled applies a handler's verdict. It is not told if its sends are refused, which fails its attempt.
func (s *sim) expectHandled(sub *subscription, v verdict, sends draft) {
	outcome := func(refused bool) func(*model) {
		return func(m *model) {
			sub := m.own(sub)
			i := sub.handled()
			kinds, certain := m.rejections(sends, m.topics[sub.topic].entries[i].message)
			must(refused && len(kinds) > 0 || !refused && !certain, "the reasons to refuse the sends are %v", kinds)
			if refused {
				m.settle(sub, i, verdict{kind: retry})
			} else {
				m.settle(sub, i, v)
				m.acceptOnAck(m.topics[sub.topic], i, sends.timers)
				if len(sends.timers) > 0 { // The next delivery does not wait until they are confirmed.
					sub.sinceLower = lowerShare
				}
			}
			m.ask(sub)
		}
	}
	if len(sends.timers) == 0 {
		s.expect(outcome(false))
		return
	}
	s.expectOneOf(outcome(false), outcome(true))
}
