package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/pocketmq/mq"
)

var errScripted = errors.New("a scripted failure")

// delivery is a message that a consumer has been given.
type delivery struct {
	sighting
	Attempt int
	Receipt mq.Receipt
	sub     *subscription
}

func (s *sim) delivered(sub *subscription, d *mq.Delivery) *delivery {
	s.totals.deliveries++
	return &delivery{s.sight(&d.Record), d.Attempt, d.Receipt, sub}
}

func (s *sim) pickVerdict() verdict {
	v := verdict{kind: pick(s, ack, ack, ack, ack, retry, retry, retryAfter, postpone, giveUp)}
	if v.kind == retryAfter || v.kind == postpone {
		v.wait = pick(s, 0, s.span())
	}
	return v
}

// cause is the verdict as a handler returns it.
func (v verdict) cause() error {
	switch v.kind {
	case retry:
		return errScripted
	case retryAfter:
		return mq.RetryAfter(v.wait, errScripted)
	case postpone:
		return mq.Postpone(v.wait)
	case giveUp:
		return mq.DeadLetter(errScripted)
	default:
		return nil
	}
}

func (sub *subscription) spec() mq.Subscription {
	return mq.Subscription{Topic: topicNames[sub.topic], Filter: filters[sub.filter].Filter}
}

func (s *sim) simpleConsumer(sub *subscription) *mq.SimpleConsumer {
	if s.simple[sub.String()] == nil {
		c, err := s.broker.NewSimpleConsumer(s.ctx, groupNames[sub.group], sub.spec(), nil)
		s.check(err)
		s.simple[sub.String()] = c
	}
	return s.simple[sub.String()]
}

func (s *sim) receive() {
	sub := s.pickSubscription(func(sub *subscription) bool { return !sub.pull && sub.topic != agingTopic })
	if sub != nil {
		s.receiveFrom(sub, mq.ReceiveOptions{Max: pick(s, 1, 2, 4, 8), PerGroup: pick(s, 1, 1, 3), Invisible: pick(s, s.span(), time.Minute), Wait: -1})
	}
}

func (s *sim) receiveFrom(sub *subscription, opts mq.ReceiveOptions) (got []*delivery) {
	ds, err := s.simpleConsumer(sub).Receive(s.ctx, &opts)
	if len(ds) > 0 {
		s.reached(written)
	}
	for _, d := range ds {
		got = append(got, s.delivered(sub, d))
	}
	s.leases = append(s.leases, got...)
	s.logf("receive %v %+v: %v %v", sub, opts, got, err)
	s.expect(func(m *model) {
		sub := m.own(sub)
		if !m.mayRead(sub, err) {
			return
		}
		must(len(got) <= opts.Max, "the receive returned %d messages", len(got))
		m.ask(sub)
		var batch []int
		for _, d := range got {
			i := m.deliver(sub, d, batch, opts.PerGroup)
			p := &sub.progress[i]
			p.state = leased
			p.due = m.now + opts.Invisible
			p.receipt = d.Receipt
			batch = append(batch, i)
		}
		if len(got) < opts.Max {
			m.exhausted(sub)
		}
	})
	return got
}

// mayRead checks the error of a receive or a poll, and reports whether it has succeeded.
func (m *model) mayRead(sub *subscription, err error) bool {
	if m.topics[sub.topic].config.Perm == mq.WriteOnly {
		wantErr(err, mq.ErrDenied)
	} else {
		wantErr(err, nil)
	}
	return err == nil
}

func (sub *subscription) leasedAs(r mq.Receipt) int {
	return slices.IndexFunc(sub.progress, func(p progress) bool { return p.state == leased && p.receipt == r })
}

// pickLease prefers a lease that is in force. It returns nil if the subscription of its choice is gone.
func (s *sim) pickLease() *delivery {
	var d *delivery
	for try := 0; try < 6 && len(s.leases) > 0; try++ {
		d = pickRecent(s, s.leases, 12)
		if t := s.world().topics[d.sub.topic]; t == nil || t.subs[d.sub.group] == nil || t.subs[d.sub.group].serial != d.sub.serial {
			d = nil
		} else if s.world().own(d.sub).leasedAs(d.Receipt) >= 0 || s.oneIn(8) {
			break
		}
	}
	return d
}

func (s *sim) settleLease() {
	d, v := s.pickLease(), s.pickVerdict()
	if d == nil {
		return
	}
	var sends draft
	if v.kind == ack && s.oneIn(4) {
		sends = s.compose(pick(s, 1, 2))
	}
	s.settleAs(d, v, sends)
}

func (s *sim) settleAs(d *delivery, v verdict, sends draft) {
	c, handle := s.simpleConsumer(d.sub), &mq.Delivery{Receipt: d.Receipt}
	var err error
	if v.kind == ack {
		handle.SendOnAck(sends.messages...)
		handle.SetResult(d.result())
		err = c.Ack(s.ctx, handle)
	} else {
		err = c.Nack(s.ctx, handle, v.cause())
	}
	repeated := v.kind == ack && s.acked[d.Receipt]
	s.confirmIf(err == nil && !repeated)
	s.logf("%v %v of %v %v: %v", v, d, d.sub, sends, err)
	if v.kind == ack && err == nil {
		s.acked[d.Receipt] = true
	}
	s.expect(func(m *model) {
		sub := m.own(d.sub)
		switch i := sub.leasedAs(d.Receipt); {
		case repeated:
			wantErr(err, nil)
		case i < 0:
			wantErr(err, mq.ErrStaleReceipt)
		case m.admit(sends, err, d.message):
			m.settle(sub, i, v)
			m.acceptOnAck(m.topics[sub.topic], i, sends.timers)
		}
	})
}

func (s *sim) changeInvisible() {
	d, invisible := s.pickLease(), s.span()
	if d == nil {
		return
	}
	err := s.simpleConsumer(d.sub).ChangeInvisible(s.ctx, &mq.Delivery{Receipt: d.Receipt}, invisible)
	s.confirmIf(err == nil)
	s.logf("keep %v of %v for %v: %v", d, d.sub, invisible, err)
	s.expect(func(m *model) {
		sub := m.own(d.sub)
		if i := sub.leasedAs(d.Receipt); i < 0 {
			wantErr(err, mq.ErrStaleReceipt)
		} else {
			wantErr(err, nil)
			sub.progress[i].due = m.now + invisible
		}
	})
}
