package concurrent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
)

var topics = [...]string{"orders", "mail"}

// sender is a goroutine that sends, recalls and purges.
type sender struct {
	*process
	producer *mq.Producer
}

// sendCalls is what a sender chooses from, with the usual weights.
var sendCalls = []struct {
	weight int
	call   func(sender)
}{
	{6, sender.sendOne}, {3, sender.sendBatch}, {3, sender.sendInHaste}, {3, sender.sendDelayed},
	{2, sender.sendTransaction}, {1, sender.purge},
}

// chooseMix leaves some calls out and favours others, so that runs reach different corners.
func chooseMix(r *random) []func(sender) {
	mix := []func(sender){sender.sendOne}
	for _, c := range sendCalls {
		for range c.weight * pick(r, 0, 1, 1, 3) {
			mix = append(mix, c.call)
		}
	}
	return mix
}

// newSender returns a sender whose producer also answers for the transactions of earlier processes.
func (p *process) newSender() sender {
	return sender{p, p.broker.NewProducer(&mq.ProducerOptions{
		TxGroup: "shop", Checker: p.checkTransaction, FirstCheck: 2 * p.pace, CheckInterval: time.Second,
	})}
}

// start has some goroutines make a number of calls each.
func (s sender) start(goroutines, calls int) {
	for range goroutines {
		s.senders.Add(1)
		s.callers.Go(func() {
			defer s.senders.Done()
			for i := 0; i < calls && s.sleep(s.random.upTo(s.pace)) && !s.draining.Load(); i++ {
				pick(s.random, s.mix...)(s)
			}
		})
	}
}

// compose enters n messages in the ledger. It returns nil if the process is dead.
func (s sender) compose(how string, n int, edit func(*message, *mq.Message)) (*send, []mq.Message) {
	entry, ms := &send{stored: maybe}, make([]mq.Message, n)
	alive := s.observe(func() {
		entry.began = s.now()
		for i := range ms {
			m := &message{send: entry, number: len(s.messages), topic: s.random.IntN(s.topicCount), size: s.bodySize()}
			if s.random.IntN(100) < s.groupedPercent {
				k := s.random.IntN(laneCount)
				m.lane = &s.lanes[m.topic][k]
				if m.lane.name == "" {
					m.lane.name = mq.MessageGroup(fmt.Sprint("customer-", k))
				}
				m.lane.messages = append(m.lane.messages, m)
			}
			m.log(s.name, how, nil)
			ms[i] = mq.Message{Topic: topics[m.topic], Body: m.body(), Group: m.group()}
			if s.random.IntN(100) < s.classedPercent {
				ms[i].Priority, ms[i].Tenant = pick(s.random, 0, 0, 3, 9), pick(s.random, "", "a", "b", "c")
			}
			if edit != nil {
				edit(m, &ms[i])
			}
			s.messages = append(s.messages, m)
			entry.messages = append(entry.messages, m)
		}
	})
	if !alive {
		return nil, nil
	}
	return entry, ms
}

// send returns nil unless the send is confirmed.
func (s sender) send(ctx context.Context, how string, n int, edit func(*message, *mq.Message)) (*send, error) {
	entry, ms := s.compose(how, n, edit)
	if entry == nil {
		return nil, mq.ErrClosed
	}
	results := make([]mq.SendResult, 1)
	var err error
	if n == 1 {
		results[0], err = s.producer.Send(ctx, ms[0])
	} else {
		results, err = s.producer.SendBatch(ctx, ms)
	}
	ids := make([]mq.MessageID, len(results))
	for i, r := range results {
		ids[i] = r.ID
	}
	s.expect("a send", entry.began, err, mq.ErrFull)
	if !s.observe(func() { s.sent(s.name, entry, ids, err) }) {
		return nil, mq.ErrClosed
	}
	return entry, err
}

func (s sender) sendOne() { _, _ = s.send(s.ctx, "send", 1, nil) } // The ledger has the outcome.

func (s sender) sendBatch() {
	n := 2 + s.random.IntN(3)
	if s.random.oneIn(24) {
		n = 40
	}
	_, _ = s.send(s.ctx, "send in a batch", n, nil) // likewise
}

// shortContext ends at about the time that a call takes.
func (s sender) shortContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.ctx, s.random.upTo(pick(s.random, 1, s.callTime/8, s.callTime, 2*s.callTime)))
}

func (s sender) sendInHaste() {
	ctx, cancel := s.shortContext()
	defer cancel()
	_, err := s.send(ctx, "send with a short context", 1, nil)
	s.observe(func() { s.totals.add(shortSends[certaintyOf(err)]) })
}

// sendDelayed recalls most of its messages, at about the time when they are due.
func (s sender) sendDelayed() {
	delay := 1 + s.random.upTo(pick(s.random, 2*s.callTime, 2*s.pace, 20*s.pace))
	due := time.Now().Add(delay)
	entry, err := s.send(s.ctx, "send with a delay", 1, func(m *message, out *mq.Message) {
		m.notBefore = due
		out.Delay = delay
	})
	if err != nil || s.random.oneIn(4) {
		return
	}
	wait := pick(s.random, 0, time.Until(due)-s.callTime+s.random.upTo(2*s.callTime))
	s.callers.Go(func() {
		if s.sleep(wait) {
			s.recall(entry.messages[0])
		}
	})
}

func (s sender) recall(m *message) {
	ctx, cancel := s.shortContext()
	defer cancel()
	if !s.random.oneIn(4) {
		ctx = s.ctx
	}
	var id mq.MessageID
	if !s.observe(func() {
		m.recalled = maybe
		id = m.id
	}) {
		return
	}
	began := s.begin()
	err := s.producer.Recall(ctx, topics[m.topic], id)
	s.expect("Recall", began, err, mq.ErrConflict, mq.ErrNotFound)
	s.observe(func() {
		m.log(s.name, "Recall returns", err)
		s.withdrawn(&m.recalled, certaintyOf(err))
		s.totals.add(recalls[m.recalled])
		for _, p := range m.progress {
			if err == nil && p.delivered != 0 {
				s.failf("a message was recalled after it had been delivered: %v", m)
			}
		}
	})
}

// sendTransaction gives its verdict itself, or leaves that to a checker.
func (s sender) sendTransaction() {
	verdict := pick(s.random, mq.TxCommit, mq.TxCommit, mq.TxRollback)
	entry, ms := s.compose("prepare", 1+s.random.IntN(2), func(m *message, _ *mq.Message) { m.verdict = verdict })
	if entry == nil {
		return
	}
	tx, err := s.producer.Prepare(s.ctx, ms...)
	s.expect("Prepare", entry.began, err, mq.ErrFull)
	var ids []mq.MessageID
	if err == nil {
		ids = tx.MessageIDs()
	}
	s.observe(func() { s.sent(s.name, entry, ids, err) })
	if err != nil || s.random.oneIn(3) || !s.observe(func() { entry.decided = true }) {
		return
	}
	if verdict == mq.TxCommit {
		err = tx.Commit(s.ctx)
	} else {
		err = tx.Rollback(s.ctx)
	}
	s.expect("a verdict", entry.began, err)
}

func (p *process) checkTransaction(_ context.Context, tx mq.PendingTx) (verdict mq.TxState, _ error) {
	p.observe(func() {
		if m := p.identify(&tx.Messages[0]); m != nil {
			m.log(p.name, "checked", nil)
			m.decided = true
			verdict = m.verdict
		}
	})
	return verdict, nil
}

// purge deletes one of the last messages.
func (s sender) purge() {
	var m *message
	var id mq.MessageID
	s.observe(func() {
		if n := len(s.messages); n > 0 {
			if last := s.messages[n-1-s.random.IntN(min(n, 8))]; last.entered != 0 && last.purged == no {
				m = last
				id = last.id
				last.purged = maybe
			}
		}
	})
	if m == nil {
		return
	}
	began := s.begin()
	n, err := s.broker.Purge(s.ctx, topics[m.topic], &mq.PurgeOptions{IDs: []mq.MessageID{id}})
	s.expect("Purge", began, err)
	s.observe(func() {
		m.log(s.name, fmt.Sprint("Purge returns ", n), err)
		m.purgedAt = time.Now()
		switch {
		case errors.Is(err, mq.ErrOutcomeUnknown):
		case n == 0:
			m.purged = no
		default:
			s.withdrawn(&m.purged, yes)
		}
	})
}
