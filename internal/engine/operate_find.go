package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// found is a message in its topic.
type found struct {
	topic  *topic
	copies []topiclog.Message // the message, and then what redriving has made of it
	timer  *record.Waiting    // instead of those, if it is delayed
}

func (t *topic) find(id record.ID) found {
	f := found{topic: t, copies: t.log.FindID(id)}
	if timer, ok := t.timers.Find(id); ok {
		f.timer = &timer.Waiting
	}
	return f
}

func (f found) exists() bool { return f.timer != nil || len(f.copies) > 0 }

// arriving reports whether a copy of a message has yet to be confirmed, here or where the topic's groups keep their failures.
// Until then, what is found of the message may be wrong.
func (t *topic) arriving(id record.ID) bool {
	return !t.engine.view && slices.ContainsFunc(t.engine.unconfirmed, func(other *topic) bool {
		related := other == t || rules.IsDeadLetterTopic(other.Name) || strings.HasPrefix(other.Name, backend.RetryPrefix)
		return related && other.log.Arriving(id)
	})
}

func (t *topic) errNoMessage(id record.ID) error {
	return fmt.Errorf("message %s %w in topic %q", id, errs.ErrNotFound, t.Name)
}

// withMessage calls use with a message, and waits until what it has seen is confirmed. Use must change nothing but its
// results, since it may also run as a preview. Settle, unless nil, runs before and after that.
func (op *operating) withMessage(ctx context.Context, name string, id record.ID, settle func(*topic), use func(found)) error {
	look := func(t *topic) (ok, moving bool) {
		f := t.find(id)
		if moving := t.arriving(id); moving || !f.exists() {
			return false, moving
		}
		use(f)
		return true, false
	}
	return op.inspect(ctx, func() error {
		for {
			if t := op.catalog.topics[name]; t != nil && settle != nil {
				settle(t)
			}
			t, err := op.catalog.loadTopicMayUnlock(ctx, name, func(t *topic) { look(t) })
			if err != nil {
				return err
			}
			switch ok, moving := look(t); {
			case ok:
				if settle != nil {
					settle(t)
				}
				return nil
			case !moving:
				return t.errNoMessage(id)
			}
			if err := op.await(ctx, op.journal.Confirm()); err != nil { // it is on its way into its queue
				return err
			}
		}
	})
}

func (op *operating) FindByID(ctx context.Context, topic string, id record.ID) (r backend.Record, err error) {
	err = op.withMessage(ctx, topic, id, nil, func(f found) {
		if f.timer != nil {
			r = f.topic.waitingRecord(f.timer)
		} else {
			r = f.topic.record(f.copies[0])
		}
	})
	return r, err
}

func (op *operating) Status(ctx context.Context, topic string, id record.ID) (statuses []mqtype.MessageStatus, err error) {
	err = op.withMessage(ctx, topic, id, saveProgress, func(f found) {
		statuses = nil
		for _, s := range f.topic.subscriptions {
			if !s.def.Broadcast && f.concerns(s) {
				statuses = append(statuses, s.status(f, id))
			}
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(statuses, func(a, b mqtype.MessageStatus) int { return cmp.Compare(a.ConsumerGroup, b.ConsumerGroup) })
	return statuses, nil
}

// saveProgress brings the subscriptions of a topic up to date, in memory and in the store.
func saveProgress(t *topic) {
	for _, s := range t.subscriptions {
		if !s.def.Broadcast {
			s.expire()
			s.saved()
		}
	}
}

// concerns is false once all that is left of the message is copies for other groups, or a tombstone of those.
func (f found) concerns(s *subscription) bool {
	return f.timer != nil || slices.ContainsFunc(f.copies, func(m topiclog.Message) bool {
		if isTombstone(m) {
			return s.statusOf(m).Stage != delivery.Expired
		}
		return !m.Payload.Has(record.OnlyFor) || m.Payload.Number(record.OnlyFor) == int64(s.group.ID)
	})
}

var statesByStanding = map[delivery.Stage]mqtype.MessageState{
	delivery.Unwanted: mqtype.StateFiltered, delivery.Ready: mqtype.StateReady, delivery.Blocked: mqtype.StateBlocked,
	delivery.InFlight: mqtype.StateInFlight, delivery.Retrying: mqtype.StateRetrying,
	delivery.Held: mqtype.StateDeadLettered, delivery.Done: mqtype.StateCommitted,
	delivery.GivenUp: mqtype.StateDiscarded, delivery.Skipped: mqtype.StateSkipped, delivery.Cancelled: mqtype.StateCancelled,
}

func (s *subscription) status(f found, id record.ID) mqtype.MessageStatus {
	status, _ := s.statusAt(f, id)
	return status
}

// copyStatus is the status of one copy of a message.
type copyStatus struct {
	delivery.Status
	message topiclog.Message
}

// statusAt also returns the copy that decides: the first that is under way, or else the last that was wanted.
func (s *subscription) statusAt(f found, id record.ID) (_ mqtype.MessageStatus, at copyStatus) {
	e, result := s.engine, mqtype.MessageStatus{ConsumerGroup: s.group.Name, State: mqtype.StateFiltered}
	if f.timer != nil {
		if s.Wants(f.timer.Payload) {
			result.State, result.Until = mqtype.StateDelayed, e.wallOf(e.dueOf(f.timer))
		}
		return result, at
	}
	for _, m := range f.copies {
		of := s.statusOf(m)
		passedOver := of.Stage == delivery.Unwanted || of.Stage == delivery.Expired || of.Stage == delivery.Skipped && at.Stage == delivery.Done
		if !passedOver && !at.Stage.UnderWay() {
			at = copyStatus{of, m}
		}
	}
	result.State, result.Attempts, result.Reason = statesByStanding[at.Stage], at.Attempts, at.Reason
	if at.Due != 0 {
		result.Until = e.wallOf(at.Due)
	}
	if c := e.delivering.consumers[backend.ConsumerID(at.Holder)]; c != nil && at.Stage == delivery.InFlight {
		result.Consumer = c.Name
	}
	if at.Stage == delivery.Cancelled || at.Stage == delivery.Done && s.hasDisposition(f.copies[0]) && s.retryTopic() == nil {
		return result, at // That has happened since, although a dead letter may still be there.
	}
	if past, due, ok := s.retryOf(id); ok && at.Stage != delivery.GivenUp {
		result.State, result.Attempts, result.Reason, result.Until = mqtype.StateRetrying, past.Attempts, past.Reason, e.wallOf(due)
	} else if !at.Stage.UnderWay() {
		if dead, ok := s.topic.deadLetterOf(s.group, id); ok {
			result.State, result.Attempts, result.Reason = mqtype.StateDeadLettered, dead.Attempts, dead.Reason
		}
	}
	return result, at
}

// resultAt returns the result of a copy's ack, or nil. The caller must not change it.
func (s *subscription) resultAt(at copyStatus) []byte {
	if !at.HasResult {
		return nil
	}
	return s.topic.log.Result(at.message.Seq, s.def.ID)
}

// deadLetterOf returns the last dead letter that a group, which may be nil, has of one of the topic's messages.
func (t *topic) deadLetterOf(g *group, id record.ID) (last record.DeadLetter, ok bool) {
	if g == nil || t.engine.catalog.topics[g.deadLetterTopic()] == nil {
		return last, false
	}
	for _, m := range t.engine.catalog.topics[g.deadLetterTopic()].log.FindID(id) {
		if dead := m.Payload.DeadLetter(); dead.TopicID == t.ID {
			last, ok = dead, true
		}
	}
	return last, ok
}
