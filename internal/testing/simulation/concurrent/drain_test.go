package concurrent

import (
	"fmt"
	"time"

	"github.com/pocketmq/mq"
)

const (
	// drainTime is how long consumers that ack everything get to finish, once the faults are over.
	drainTime = 3 * time.Minute
	// spaceTime is how long deleted data may keep its space.
	spaceTime = time.Minute
)

// await polls until done returns nil, and fails the run with its last error if that takes longer than limit.
func (r *run) await(what string, limit time.Duration, done func() error) bool {
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; r.ok(); pause = min(2*pause, time.Second) {
		err := done()
		if err == nil {
			return true
		}
		if time.Now().After(deadline) {
			r.fail("%s takes more than %v: %v", what, limit, err)
		}
		time.Sleep(pause)
	}
	return false
}

// checkDrained waits until the broker says that all is consumed, and then checks that against the ledger. The
// consumers must be running, and the senders done.
func (p *process) checkDrained() bool {
	// During the commit that puts a delayed or half message in its queue, neither the topic nor a backlog counts it.
	drained := func() error {
		if err := p.drained(); err != nil {
			return err
		}
		time.Sleep(storeTime)
		return p.drained()
	}
	if !p.await("draining", drainTime, drained) {
		return false
	}
	for _, g := range []group{pushGroup, simpleGroup} {
		p.collectDeadLetters(g)
	}
	p.with(func() {
		p.checkNothingLost()
		for _, m := range p.messages {
			if m.recalled == maybe && m.progress[pushGroup].delivered == 0 && m.progress[simpleGroup].delivered == 0 {
				p.totals.add(unconfirmedRecalls)
			}
		}
	})
	p.verify()
	return p.ok()
}

func (p *process) drained() error {
	stats, err := p.broker.Stats(p.ctx)
	if err != nil {
		return err
	}
	for _, t := range stats.Topics {
		if t.Delayed+t.Half > 0 {
			return fmt.Errorf("topic %s has %d delayed and %d half messages", t.Name, t.Delayed, t.Half)
		}
	}
	for _, s := range stats.Subscriptions {
		b, err := p.broker.Backlog(p.ctx, s.ConsumerGroup, s.Topic)
		if err != nil {
			return err
		}
		if b.Ready+b.InFlight+b.Retrying > 0 {
			return fmt.Errorf("group %s has the backlog %+v in topic %s", s.ConsumerGroup, b, s.Topic)
		}
	}
	return nil
}

// collectDeadLetters enters a group's dead letters in the ledger, and purges them.
func (p *process) collectDeadLetters(g group) {
	name := mq.DeadLetterTopic(g.String())
	if _, err := p.broker.Topic(p.ctx, name); err != nil {
		p.expect("Topic", p.begin(), err, mq.ErrNotFound)
		return
	}
	for r, err := range p.broker.Browse(p.ctx, name, nil) {
		if p.check("browse the dead letters", err) {
			p.observe(func() {
				p.totals.add(deadLetters)
				p.deadLetter(g, r)
			})
		}
	}
	_, err := p.broker.Purge(p.ctx, name, nil)
	p.check("purge the dead letters", err)
}

func (p *process) verify() {
	began := p.begin()
	_, err := p.broker.Verify(p.ctx)
	p.expect("Verify", began, err)
}

// checkSpace waits for a broker that has been drained to give its disk back.
func (p *process) checkSpace(d disk, bound int64) {
	p.await("giving the space back", max(p.retention, 0)+spaceTime, func() error {
		stats, err := p.broker.Stats(p.ctx)
		if err != nil {
			return err
		}
		for _, t := range stats.Topics {
			if t.Messages > 0 {
				return fmt.Errorf("topic %s still has %d messages", t.Name, t.Messages)
			}
		}
		if used := d.used(); used > bound {
			return fmt.Errorf("%d bytes of the disk are used, and the bound is %d", used, bound)
		}
		return nil
	})
}
