package concurrent

import (
	"context"
	"errors"
	"time"

	"github.com/pocketmq/mq"
)

// group is a consumer group. There is one for each kind of consumer.
type group int

const (
	pushGroup group = iota
	simpleGroup
	pullGroup
)

// groups has their names, and the words for what they do in a message's history.
var groups = [...]struct{ name, delivered, settles, settled string }{
	pushGroup:   {"push", "a handler starts", "the handler returns", ""},
	simpleGroup: {"simple", "received", "the receiver settles", "Ack returns"},
	pullGroup:   {"pull", "polled", "the poller commits", "Commit returns"},
}

func (g group) String() string { return groups[g].name }

func (g group) reads(topic int) bool { return g != pullGroup || topic == 0 }

var errFailed = errors.New("the handler has failed")

// usualVerdict is mostly an ack.
func (r *run) usualVerdict() error {
	if r.draining.Load() || r.random.IntN(100) >= r.failurePercent {
		return nil
	}
	return pick(r.random, errFailed, errFailed, mq.RetryAfter(r.pace, errFailed), mq.Postpone(r.pace), mq.DeadLetter(errFailed))
}

// work takes a handler's time. A push worker fetches batches only if its handler takes microseconds, and more than
// none. A slow one in the middle of a batch has the rest given back.
func (p *process) work() {
	if p.random.oneIn(16) {
		time.Sleep(p.random.upTo(max(3*time.Millisecond, p.pace)))
	} else {
		time.Sleep(1 + p.random.upTo(10*time.Microsecond))
	}
}

// startConsumers starts n of each kind.
func (p *process) startConsumers(n int) {
	for range n {
		p.callers.Go(p.push)
		p.callers.Go(p.receive)
		p.callers.Go(p.poll)
	}
}

// insist repeats a call until it succeeds, and reports false if the callers are stopped first.
func (p *process) insist(name string, call func() error) bool {
	for p.running() {
		began := p.begin()
		err := call()
		if err == nil {
			return true
		}
		p.expect(name, began, err)
		p.sleep(retryPause)
	}
	return false
}

// retryPause is how long a caller waits after an error.
const retryPause = 20 * time.Millisecond

// subscriber is a consumer that can read several topics.
type subscriber interface {
	Subscribe(context.Context, mq.Subscription) error
}

func (p *process) subscribeToRest(c subscriber) bool {
	return p.insist("Subscribe", func() error { return c.Subscribe(p.ctx, mq.Subscription{Topic: topics[1]}) })
}

func (p *process) push() {
	var c *mq.PushConsumer
	opened := p.insist("NewPushConsumer", func() (err error) {
		c, err = p.broker.NewPushConsumer(p.ctx, pushGroup.String(), mq.Subscription{Topic: topics[0]}, &mq.PushOptions{Concurrency: p.concurrency})
		return err
	})
	if !opened || !p.subscribeToRest(c) {
		return
	}
	began := p.begin()
	var err error
	if p.random.oneIn(3) {
		err = c.RunBatch(p.ctx, p.handleBatch, &mq.BatchOptions{Max: 2 + p.random.IntN(8), Linger: p.pace})
	} else {
		err = c.Run(p.ctx, p.handle)
	}
	if p.running() {
		p.observe(func() { p.failf("%s: a push consumer has ended: %v", p.name, err) })
	}
	p.expect("Run", began, err)
}

func (p *process) handle(_ context.Context, got *mq.Delivery) error {
	var d *delivery
	p.observe(func() { d = p.deliver(p, pushGroup, &got.Record, p.now(), time.Now()) })
	p.work()
	if d == nil {
		return mq.Postpone(time.Hour)
	}
	verdict := p.verdict(pushGroup)
	p.observe(func() {
		p.totals.add(deliveries)
		p.release(d, verdict)
		if verdict == nil {
			p.handled(d)
		}
	})
	return verdict
}

// handleBatch deals with one message after another, and leaves out those behind a failure. Its acks count from its end.
func (p *process) handleBatch(_ context.Context, got []*mq.Delivery) error {
	began, beganAt := p.begin(), time.Now()
	failures, failedLanes := mq.BatchError{}, map[*lane]bool{}
	var acked []*delivery
	for i, next := range got {
		var d *delivery
		p.observe(func() {
			if m := p.identify(&next.Record); m != nil && !failedLanes[m.lane] {
				d = p.deliver(p, pushGroup, &next.Record, began, beganAt)
			}
		})
		if d == nil {
			failures[i] = mq.Postpone(time.Hour)
			continue
		}
		p.work()
		failures[i] = p.verdict(pushGroup)
		p.observe(func() {
			p.totals.add(deliveries)
			p.release(d, failures[i])
		})
		if failures[i] == nil {
			acked = append(acked, d)
		} else if d.lane != nil {
			failedLanes[d.lane] = true
		}
	}
	p.observe(func() {
		for _, d := range acked {
			p.handled(d)
		}
	})
	return failures
}

// take enters what a call has returned in the ledger. It returns nothing if the process is dead.
func (p *process) take(g group, records []*mq.Record, began tick, beganAt time.Time) (ds []*delivery) {
	p.observe(func() {
		for _, r := range records {
			p.totals.add(deliveries)
			if d := p.deliver(p, g, r, began, beganAt); d != nil {
				ds = append(ds, d)
			}
		}
	})
	return ds
}

func (p *process) receive() {
	var c *mq.SimpleConsumer
	opened := p.insist("NewSimpleConsumer", func() (err error) {
		c, err = p.broker.NewSimpleConsumer(p.ctx, simpleGroup.String(), mq.Subscription{Topic: topics[0]}, &mq.SimpleOptions{Invisible: p.lease})
		return err
	})
	if !opened || !p.subscribeToRest(c) {
		return
	}
	for p.running() {
		began, beganAt := p.begin(), time.Now()
		got, err := c.Receive(p.ctx, &mq.ReceiveOptions{Max: 1 + p.random.IntN(p.fetchMax)})
		if err != nil {
			p.expect("Receive", began, err)
			p.sleep(retryPause)
			continue
		}
		records := make([]*mq.Record, len(got))
		for i, d := range got {
			records[i] = &d.Record
		}
		ds := p.take(simpleGroup, records, began, beganAt)
		p.work()
		if len(ds) == len(got) {
			p.settle(c, got, ds)
		}
	}
}

// settle nacks some deliveries one by one, and acks the others together.
func (p *process) settle(c *mq.SimpleConsumer, got []*mq.Delivery, ds []*delivery) {
	verdicts := make([]error, len(ds))
	var good []*mq.Delivery
	var acked []*delivery
	alive := p.observe(func() {
		for i, d := range ds {
			verdicts[i] = p.verdict(simpleGroup)
			p.release(d, verdicts[i])
			if verdicts[i] == nil {
				good = append(good, got[i])
				acked = append(acked, d)
			}
		}
	})
	if !alive {
		return
	}
	began := ds[0].asked
	if len(good) > 0 {
		err := c.Ack(p.ctx, good...)
		p.expect("Ack", began, err, mq.ErrStaleReceipt)
		if errors.Is(err, mq.ErrStaleReceipt) && len(good) > 1 {
			err = errors.Join(err, mq.ErrOutcomeUnknown) // The others are acked.
		}
		p.observe(func() {
			for _, d := range acked {
				p.acked(d, err)
			}
		})
	}
	for i, verdict := range verdicts {
		if verdict != nil {
			p.expect("Nack", began, c.Nack(p.ctx, got[i], verdict), mq.ErrStaleReceipt)
		}
	}
}

func (p *process) poll() {
	var c *mq.PullConsumer
	opened := p.insist("NewPullConsumer", func() (err error) {
		c, err = p.broker.NewPullConsumer(p.ctx, pullGroup.String(), mq.Subscription{Topic: topics[0]}, nil)
		return err
	})
	for opened && p.running() {
		began, beganAt := p.begin(), time.Now()
		records, err := c.Poll(p.ctx, &mq.PollOptions{Max: 1 + p.random.IntN(2*p.fetchMax)})
		if err != nil {
			p.expect("Poll", began, err)
			p.sleep(retryPause)
			continue
		}
		ds := p.take(pullGroup, records, began, beganAt)
		p.work()
		// A commit fails whole if one of its queues has moved, and what is left uncommitted in the others would stay so.
		for queue := range queueCount {
			p.commitQueue(c, queue, records, ds)
		}
	}
}

func (p *process) commitQueue(c *mq.PullConsumer, queue int, records []*mq.Record, ds []*delivery) {
	var last *mq.Record
	var own []*delivery
	p.observe(func() {
		for i, d := range ds {
			if records[i].QueueID == queue {
				last = records[i]
				own = append(own, d)
				p.release(d, nil)
			}
		}
	})
	if last == nil {
		return
	}
	var outcome error
	p.insist("Commit", func() error {
		outcome = c.Commit(p.ctx, last)
		if errors.Is(outcome, mq.ErrConflict) {
			return nil
		}
		return outcome
	})
	p.observe(func() {
		for _, d := range own {
			if outcome == nil && p.running() {
				p.acked(d, nil)
			}
		}
	})
}
