package concurrent

import (
	"time"

	"github.com/pocketmq/mq"
)

const laneCount = 4

// lane is a message group of one topic.
type lane struct {
	name     mq.MessageGroup
	messages []*message
	holders  [len(groups)]*delivery
}

// progress is what one consumer group has done with a message.
type progress struct {
	delivered tick // when last
	// acks counts those that may have taken effect, since an earlier message of the lane last came.
	acks int
	// finished is when an ack was promised to last.
	finished tick
	// overtaken is when a later message of the lane came although this one had no ack. It must have become a dead letter.
	overtaken tick
	dead      bool
}

// delivery is a message in the hands of a consumer.
type delivery struct {
	*message
	by    *process
	group group
	// asked is when the consumer's call began, or the handler.
	asked tick
}

func (d *delivery) own() *progress { return &d.progress[d.group] }

// deliver checks a message that has reached a consumer, which asked for it at the given moment.
func (l *ledger) deliver(p *process, g group, r *mq.Record, asked tick, askedAt time.Time) *delivery {
	m := l.identify(r)
	if m == nil {
		return nil
	}
	d := &delivery{m, p, g, asked}
	m.log(p.name, groups[g].delivered, nil)
	l.checkDeliverable(m, askedAt)
	if finished := d.own().finished; finished != 0 && finished < asked {
		l.failf("group %s got a message again after its ack: %v", g, m)
	}
	if m.lane != nil {
		l.checkOrder(d)
		l.hold(d)
	}
	d.own().delivered = l.now()
	l.store(m.send) // Durable before visible: now the other groups are owed it too, with the rest of its batch.
	return d
}

// purgeTime is how long a purged message may still be on its way to a handler.
func (l *ledger) purgeTime() time.Duration {
	if l.replicated {
		return time.Minute
	}
	return time.Millisecond
}

func (l *ledger) checkDeliverable(m *message, askedAt time.Time) {
	switch {
	case m.stored == no:
		l.failf("a refused message was delivered: %v", m)
	case m.verdict == mq.TxRollback, m.verdict == mq.TxCommit && !m.decided:
		l.failf("a message was delivered without a commit: %v", m)
	case m.recalled == yes:
		l.failf("a recalled message was delivered: %v", m)
	case m.purged == yes && askedAt.Sub(m.purgedAt) > l.purgeTime():
		l.failf("a purged message was delivered: %v", m)
	case !l.clockWrong && time.Now().Before(m.notBefore):
		l.failf("a delayed message came %v early: %v", time.Until(m.notBefore), m)
	}
}

// precedes reports whether m was in its queue before the other was sent, or is before it in one batch.
func (m *message) precedes(other *message) bool {
	return m.entered != 0 && m.entered < other.began || m.send == other.send && m.number < other.number
}

// checkOrder allows a lane to go back only to repeat, in order, what a fault has undone.
func (l *ledger) checkOrder(d *delivery) {
	own := d.own()
	if own.overtaken != 0 && own.overtaken < d.asked && (own.delivered == 0 || l.calm(own.overtaken)) {
		l.failf("group %s got a message after a later one of its message group: %v", d.group, d.message)
	}
	own.overtaken = 0
	for _, other := range d.lane.messages {
		theirs := &other.progress[d.group]
		switch {
		case other.precedes(d.message):
			// A pull consumer gets a message before it has committed the one before.
			open := theirs.delivered == 0 || theirs.acks == 0 && d.group != pullGroup
			if open && theirs.overtaken == 0 && other.purged == no {
				theirs.overtaken = l.now()
			}
		case d.precedes(other) && theirs.delivered != 0 && theirs.delivered < d.asked:
			if theirs.finished != 0 && theirs.finished < d.asked {
				l.failf("group %s got a message after it had finished a later one: %v%v", d.group, d.message, other)
			}
			theirs.acks = 0 // It has to come again, behind this one.
		}
	}
}

// hold checks that no other handler has a message of the lane. A fault may end a lease, but within one process a
// message group waits for its push handler whatever happens.
func (l *ledger) hold(d *delivery) {
	if d.group == pullGroup {
		return
	}
	holder := &d.lane.holders[d.group]
	if h := *holder; h != nil && !h.by.dead {
		leased := l.calm(h.asked) && h.purged == no && d.purged == no && !l.clockWrong
		if leased || d.group == pushGroup && (!l.replicated || l.calm(h.asked)) {
			l.failf("group %s handles two messages of a message group at once: %v%v", d.group, h.message, d.message)
		}
	}
	*holder = d
}

// release notes that a consumer is about to give its verdict.
func (l *ledger) release(d *delivery, verdict error) {
	d.log(d.by.name, groups[d.group].settles, verdict)
	if verdict == nil {
		d.own().acks++
	}
	if d.lane != nil && d.lane.holders[d.group] == d {
		d.lane.holders[d.group] = nil
	}
}

// handled notes the ack of a push handler, which nobody confirms.
func (l *ledger) handled(d *delivery) {
	if own := d.own(); l.calm(d.asked) {
		own.finished = l.now()
		l.unstored = append(l.unstored, promise{time.Now(), func() { own.finished = 0 }})
	}
}

// acked notes the outcome of an ack or a commit.
func (l *ledger) acked(d *delivery, err error) {
	d.log(d.by.name, groups[d.group].settled, err)
	own := d.own()
	switch certaintyOf(err) {
	case yes:
		if own.finished == 0 {
			own.finished = l.now()
			l.confirmed(func() { own.finished = 0 })
		}
	case no:
		own.acks = max(own.acks-1, 0)
	}
}

// deadLetter checks a message that lies in a group's dead-letter topic.
func (l *ledger) deadLetter(g group, r *mq.Record) {
	m := l.identify(r)
	if m == nil {
		return
	}
	m.log("the end", "a dead letter of group "+g.String(), nil)
	l.checkDeliverable(m, time.Time{})
	own := &m.progress[g]
	if own.finished != 0 || own.dead {
		l.failf("group %s has finished a message twice, the second time as a dead letter: %v", g, m)
	}
	own.dead = true
	l.store(m.send)
}

// checkNothingLost runs when the broker has nothing left to deliver.
func (l *ledger) checkNothingLost() {
	for _, m := range l.messages {
		if m.stored != yes || m.verdict == mq.TxRollback || m.purged != no {
			continue
		}
		owed := m.recalled == no
		for _, p := range m.progress {
			owed = owed || p.delivered != 0 && !l.async // The recall came too late.
		}
		for g, p := range m.progress {
			if owed && group(g).reads(m.topic) && p.acks == 0 && p.finished == 0 && !p.dead {
				l.failf("group %s has lost a confirmed message: %v", group(g), m)
			}
		}
	}
}
