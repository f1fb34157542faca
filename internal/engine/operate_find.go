package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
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

func (t *topic) errNoMessage(id record.ID) error {
	return fmt.Errorf("message %s %w in topic %q", id, errs.ErrNotFound, t.Name)
}

// withMessage calls use with a message, and waits until what it has seen is confirmed. Use must change nothing but its
// results, since it may also run as a preview. Settle, unless nil, runs before and after that.
func (op *operating) withMessage(ctx context.Context, name string, id record.ID, settle func(*topic), use func(found)) error {
	look := func(t *topic) (ok, moving bool) {
		f := found{topic: t, copies: t.log.FindID(id)}
		if timer, ok := t.timers.Find(id); ok {
			f.timer = &timer.Waiting
		}
		if f.timer == nil && len(f.copies) == 0 {
			return false, !op.view && t.log.HasMoved(id)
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
			if !s.def.Broadcast && f.concerns(s.group) {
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

// concerns is false once all that is left of the message is copies for other groups.
func (f found) concerns(g *group) bool {
	return f.timer != nil || slices.ContainsFunc(f.copies, func(m topiclog.Message) bool {
		return !m.Payload.Has(record.OnlyFor) || m.Payload.Number(record.OnlyFor) == int64(g.ID)
	})
}

var statesByStanding = map[delivery.Stage]mqtype.MessageState{
	delivery.Unwanted: mqtype.StateFiltered, delivery.Ready: mqtype.StateReady, delivery.Blocked: mqtype.StateBlocked,
	delivery.InFlight: mqtype.StateInFlight, delivery.Retrying: mqtype.StateRetrying,
	delivery.Held: mqtype.StateDeadLettered, delivery.Done: mqtype.StateCommitted,
	delivery.GivenUp: mqtype.StateDiscarded, delivery.Skipped: mqtype.StateSkipped,
}

func (s *subscription) status(f found, id record.ID) mqtype.MessageStatus {
	e, result := s.engine, mqtype.MessageStatus{ConsumerGroup: s.group.Name, State: mqtype.StateFiltered}
	if f.timer != nil {
		if s.Wants(f.timer.Payload) {
			result.State, result.Until = mqtype.StateDelayed, e.wallOf(e.dueOf(f.timer))
		}
		return result
	}
	var status delivery.Status
	for _, m := range f.copies { // the first that is under way, or else the last that was wanted
		of := s.statusOf(m)
		passedOver := of.Stage == delivery.Unwanted || of.Stage == delivery.Skipped && status.Stage == delivery.Done
		if !passedOver && !status.Stage.UnderWay() {
			status = of
		}
	}
	result.State, result.Attempts, result.Reason = statesByStanding[status.Stage], status.Attempts, status.Reason
	if status.Due != 0 {
		result.Until = e.wallOf(status.Due)
	}
	if c := e.delivering.consumers[backend.ConsumerID(status.Holder)]; c != nil && status.Stage == delivery.InFlight {
		result.Consumer = c.Name
	}
	if status.Stage == delivery.Done && s.hasDisposition(f.copies[0]) && s.retryTopic() == nil {
		return result // It has been acked since, although its dead letter may still be there.
	}
	if past, due, ok := s.retryOf(id); ok && status.Stage != delivery.GivenUp {
		result.State, result.Attempts, result.Reason, result.Until = mqtype.StateRetrying, past.Attempts, past.Reason, e.wallOf(due)
	} else if letters := e.catalog.topics[s.group.deadLetterTopic()]; letters != nil && !status.Stage.UnderWay() {
		for _, m := range letters.log.FindID(id) {
			if dead := m.Payload.DeadLetter(); dead.TopicID == s.topic.ID {
				result.State, result.Attempts, result.Reason = mqtype.StateDeadLettered, dead.Attempts, dead.Reason
			}
		}
	}
	return result
}
