package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// A cancellation removes a message with all of its copies, as a purge does, so no way of delivering has to know of it. In
// the same commit it appends a tombstone: a copy that no group is given. That has the message's ID, fields and
// history, and as its dispositions the state in which each subscription has ended. Retention removes it like any other.

// cancellation is a cancel, with all that has to be read for it.
type cancellation struct {
	found
	id      record.ID
	payload record.Payload
	queue   int
	endings []finalState
	events  []mqtype.TraceEvent
	// related is the copies in other topics that would bring the message back: retries, and dead letters that are held.
	related []found
	needed  bool // Somebody has yet to finish the message.
}

// finalState is how a cancelled message ends in one subscription.
type finalState struct {
	subscription *subscription
	delivery.Status
	result string
}

func (op *operating) Cancel(ctx context.Context, name string, id record.ID) error {
	if rules.IsDeadLetterTopic(name) || strings.HasPrefix(name, backend.RetryPrefix) {
		return errs.Invalid("topic %.140q holds only copies; cancel the message in the topic that it was sent to, or purge the copy", name)
	}
	return op.call(ctx, func() (*journal.Commit, error) {
		for {
			t, err := op.catalog.findTopic(name)
			if err != nil {
				return nil, err
			}
			var c cancellation
			var arriving, half bool
			var withdrawn mqtype.TxState // by a recall or a replacement
			plan := func() {
				c, arriving = t.planCancel(id), t.arriving(id)
				if !c.exists() {
					withdrawn, half = op.verdict(t.recallKey(id)), t.hasHalf(id)
				}
			}
			switch {
			case !op.journal.InMemory(plan):
				err = op.await(ctx, nil)
			case arriving:
				err = op.await(ctx, op.journal.Confirm())
			case half:
				return nil, fmt.Errorf("%w: message %s is a half message; roll its transaction back instead", errs.ErrConflict, id)
			case withdrawn == replacedVerdict:
				return op.journal.Confirm(), errReplaced(id)
			case !c.needed && (withdrawn != mqtype.TxUnknown || slices.ContainsFunc(c.copies, isTombstone)):
				return op.journal.Confirm(), nil
			case !c.exists():
				return nil, t.errNoMessage(id)
			case !c.needed:
				saveProgress(t)
				if err := op.await(ctx, op.journal.Confirm()); err != nil {
					return nil, err
				}
				return nil, fmt.Errorf("%w: every group of topic %q has finished message %s", errs.ErrConflict, name, id)
			case !op.upkeep.mayMove(c.size()):
				err = op.upkeep.awaitDisk(ctx)
			default:
				c.apply()
				return op.journal.Confirm(), nil
			}
			if err != nil {
				return nil, err
			}
		}
	})
}

func isTombstone(m topiclog.Message) bool { return m.Payload.Cancelled() }

// planCancel changes nothing.
func (t *topic) planCancel(id record.ID) cancellation {
	c := cancellation{found: t.find(id), id: id}
	switch {
	case c.timer != nil:
		c.payload, c.queue, c.needed = c.timer.Payload, c.timer.Queue, true
	case len(c.copies) > 0:
		c.payload, c.queue = c.copies[0].Payload, c.copies[0].Queue
		c.needed = slices.ContainsFunc(c.copies, func(m topiclog.Message) bool { return !isTombstone(m) && t.unconsumed(m) })
	default:
		return c
	}
	for _, s := range t.subscriptions {
		if !s.def.Broadcast {
			c.planEnding(s)
		}
	}
	c.events = c.history()
	for _, f := range append(c.related, c.found) {
		f.topic.previewRemove(f.copies)
	}
	t.previewMark(c.payload)
	return c
}

var finalStages = map[mqtype.MessageState]delivery.Stage{
	mqtype.StateCommitted: delivery.Done, mqtype.StateFiltered: delivery.Unwanted, mqtype.StateSkipped: delivery.Skipped,
	mqtype.StateDeadLettered: delivery.GivenUp, mqtype.StateDiscarded: delivery.GivenUp, mqtype.StateCancelled: delivery.Cancelled,
}

func (c *cancellation) planEnding(s *subscription) {
	if !c.concerns(s) {
		c.endings = append(c.endings, finalState{subscription: s, Status: delivery.Status{Stage: delivery.Expired}})
		return
	}
	status, at := s.statusAt(c.found, c.id)
	stage, finished := finalStages[status.State]
	if at.Stage == delivery.Held || !finished {
		stage, c.needed = delivery.Cancelled, true
	}
	ending := finalState{subscription: s, Status: delivery.Status{Stage: stage, Attempts: status.Attempts, Reason: status.Reason}}
	if stage == delivery.Done {
		ending.result = string(s.resultAt(at))
	}
	c.endings = append(c.endings, ending)

	other := s.retryTopic()
	if at.Stage == delivery.Held {
		other = s.engine.catalog.topics[s.group.deadLetterTopic()]
	}
	if other != nil && stage == delivery.Cancelled {
		f := other.find(c.id)
		f.copies = slices.DeleteFunc(f.copies, func(m topiclog.Message) bool { return m.Payload.DeadLetter().TopicID != s.topic.ID })
		c.related = append(c.related, f)
	}
}

// size returns about how many bytes the cancellation writes.
func (c *cancellation) size() int64 {
	size := len(c.payload) - len(c.payload.Body())
	for _, ending := range c.endings {
		size += len(ending.result)
	}
	return int64(size)
}

func (c *cancellation) apply() {
	t := c.topic
	for _, ending := range c.endings {
		if ending.Stage == delivery.Cancelled {
			ending.subscription.endWait(delivery.Ending{ID: c.id, Status: ending.Status})
		}
	}
	for _, s := range t.subscriptions {
		for _, m := range c.copies {
			if s.Cancel(m) {
				s.tellCancelled()
			}
		}
	}
	for _, f := range append(c.related, c.found) {
		f.topic.remove(f.copies)
		if f.timer != nil {
			f.topic.recall(c.id)
		}
	}
	t.freeKey(c.payload, c.id)

	t.append(c.queue, c.payload.AsTombstone(c.id), nil)
	seq := t.log.Appended().Seq - 1
	for _, ending := range c.endings {
		ending.subscription.SetEnding(seq, ending.Status, ending.result)
	}
	for _, event := range c.events {
		t.note(seq, event)
	}
	t.note(seq, mqtype.TraceEvent{Kind: mqtype.TraceCancelled})
	t.Cancelled++
	t.tombstones = append(t.unconfirmedTombstones(), seq)
	t.save()
}

func (t *topic) unconfirmedTombstones() []uint64 {
	confirmed, _ := slices.BinarySearch(t.tombstones, t.log.End().Seq)
	return t.tombstones[confirmed:]
}

// countStored returns how many messages have entered the queues. A tombstone is none.
func (t *topic) countStored() int64 {
	return int64(t.log.End().Seq) - t.Cancelled + int64(len(t.unconfirmedTombstones()))
}

// tellCancelled follows the making of a cancelled lease.
func (s *subscription) tellCancelled() {
	for _, m := range s.members {
		m.consumer.cancellations.raise()
	}
}

func (dl *delivering) Cancellations(ctx context.Context, id backend.ConsumerID, known []backend.Claim) (claims []backend.Claim, err error) {
	tokens := make(map[uint64]bool, len(known))
	for _, claim := range known {
		tokens[claim.Token] = true
	}
	err = dl.inspect(ctx, func() error {
		for {
			c, err := dl.findConsumer(id)
			if err != nil {
				return err
			}
			claims = c.cancelledLeases()
			if c.Foreign { // None of its leases is reported as cancelled.
				claims = c.forgetSettled(known)
			}
			if slices.ContainsFunc(claims, func(claim backend.Claim) bool { return !tokens[claim.Token] }) {
				return nil
			}
			if err := dl.awaitSignal(ctx, &c.cancellations); err != nil {
				return err
			}
		}
	})
	return claims, err
}

func (c *consumer) cancelledLeases() (claims []backend.Claim) {
	for _, m := range c.members {
		s := m.subscription
		for _, l := range s.CancelledLeases(uint64(c.id)) {
			claims = append(claims, backend.Claim{Receipt: backend.Receipt{Subscription: s.def.ID, Ref: l.Ref, Token: l.Token}, ID: l.ID})
		}
	}
	return claims
}
