package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/delivery"
	"github.com/pocketmq/mq/internal/journal"
	"github.com/pocketmq/mq/internal/record"
	"github.com/pocketmq/mq/internal/topiclog"
)

var errStale = fmt.Errorf("%w: the lease has expired, or has been settled or reset", backend.ErrStaleReceipt)

// Settle implements backend.Consuming.
func (e *Engine) Settle(ctx context.Context, id backend.ConsumerID, outcomes []backend.Outcome) error {
	return e.call(ctx, func() (*journal.Commit, error) {
		c, err := e.findConsumer(id)
		if err != nil {
			return nil, err
		}
		var errs []error
		var last journal.Ticket
		for i := range outcomes {
			s, err := c.settle(&outcomes[i])
			if err == nil {
				s.saved()
				last = max(last, s.savedIn)
			} else {
				errs = append(errs, fmt.Errorf("receipt %s: %w", outcomes[i].Receipt.AppendTo(nil), err))
			}
		}
		return e.journal.Demand(last, e.cfg.Confirm), errors.Join(errs...)
	})
}

// finish applies a push handler's outcome. It returns a commit if the handler's slot has to wait.
func (c *consumer) finish(o *backend.Outcome) *journal.Commit {
	s, err := c.settle(o)
	if err != nil {
		return nil // the message is no longer this consumer's business
	}
	return s.backpressure()
}

func (c *consumer) settle(o *backend.Outcome) (*subscription, error) {
	e, r, outcome := c.engine, o.Receipt, o.Outcome
	s := e.subscriptions[r.Subscription]
	if s == nil {
		return nil, errStale
	}
	if s.group.Name != c.Group {
		return nil, invalid("it belongs to consumer group %q, not to %q", s.group.Name, c.Group)
	}
	if outcome.Verdict == delivery.Extend {
		if err := checkDuration("the invisible duration", outcome.Delay); err != nil {
			return nil, err
		}
	} else if outcome.Verdict != delivery.Ack {
		outcome.Delay, outcome.Reason = time.Duration(span(outcome.Delay)), clipReason(outcome.Reason)
	}

	s.Expire()
	lane, held := s.Settle(r.Ref, r.Token, outcome)
	s.changed()
	repeatable := c.Kind == backend.Simple && outcome.Verdict == delivery.Ack
	switch {
	case !held && repeatable && e.acked.has(r.Token):
		return s, nil
	case !held:
		return nil, errStale
	case repeatable:
		e.acked.add(r.Token)
	}
	if lane != "" {
		s.handOver(lane, c)
	}
	return s, nil
}

// DeadLetter implements delivery.Host.
func (s *subscription) DeadLetter(m topiclog.Message, attempts int, reason string) {
	dead := record.DeadLetter{Topic: s.topic.Name, Group: s.group.Name, Reason: reason, Attempts: attempts, TopicID: s.topic.ID, Seq: m.Seq}
	payload := m.Payload.WithID(s.topic.log.ID(m)).With(record.OnlyFor, nil).WithDeadLetter(dead)
	s.engine.useTopic(s.group.deadLetterTopic()).append(backend.AnyQueue, payload, nil)
	s.engine.journal.Confirm()
}

// recentTokens remembers the last leases that simple consumers acked, so that a repeated ack can be
// told from a stale one.
type recentTokens struct{ newer, older map[uint64]struct{} }

const recentTokenCount = 1 << 15

func (r *recentTokens) add(token uint64) {
	if r.newer == nil || len(r.newer) == recentTokenCount {
		r.newer, r.older = map[uint64]struct{}{}, r.newer
	}
	r.newer[token] = struct{}{}
}

func (r *recentTokens) has(token uint64) bool {
	_, newer := r.newer[token]
	_, older := r.older[token]
	return newer || older
}
