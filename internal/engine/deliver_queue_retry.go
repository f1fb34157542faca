package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// A queue consumer moves on past a message that fails, and a copy comes back through its group's retry topic. The copy
// says where it came from and how often it has failed, as a dead letter does.

func (c *consumer) ownsRetryTopic(name string) bool {
	return c.hasPeers() && name == backend.RetryPrefix+c.Group
}

func (dl *delivering) SendBack(ctx context.Context, id backend.ConsumerID, req backend.SendBack) error {
	return dl.change(ctx, func() error {
		for {
			c, s, err := dl.findQueue(id, req.Topic, req.QueueOffset)
			err = cmp.Or(err, rules.CheckDuration("the delay", req.Delay))
			if err != nil {
				return err
			}
			var m topiclog.Message
			var found bool
			switch {
			case !dl.journal.InMemory(func() { m, found = s.topic.sentBack(req.QueueOffset) }):
				err = dl.await(ctx, nil)
			case !found:
				return fmt.Errorf("the message at offset %d of queue %d of topic %q was %w", req.Offset, req.Queue, req.Topic, errs.ErrNotFound)
			case !dl.upkeep.mayGrow(int64(len(m.Payload))):
				err = dl.upkeep.freeDiskMayUnlock(ctx)
			default:
				s.sendBack(c, m, req)
				return nil
			}
			if err != nil {
				return err
			}
		}
	})
}

// sentBack returns the message at an offset. If that is a copy for a retry, it also reads the original.
func (t *topic) sentBack(at backend.QueueOffset) (topiclog.Message, bool) {
	m, ok := t.log.Get(t.seekOffset(at))
	if ok && m.Payload.Has(record.Dead) {
		past := m.Payload.DeadLetter()
		if origin := t.engine.catalog.topicsByID[past.TopicID]; origin != nil {
			origin.log.Get(past.Seq)
		}
	}
	return m, ok && m.Queue == at.Queue && m.Offset == at.Offset
}

func (s *subscription) sendBack(c *consumer, m topiclog.Message, req backend.SendBack) {
	e, cfg := s.engine, s.group.Config
	past := record.DeadLetter{Topic: s.topic.Name, Group: s.group.Name, TopicID: s.topic.ID, Seq: m.Seq}
	if c.ownsRetryTopic(s.topic.Name) && m.Payload.Has(record.Dead) {
		past = m.Payload.DeadLetter()
	}
	past.Attempts, past.Reason = cmp.Or(max(req.Attempts, 0), past.Attempts+1), rules.ClipReason(req.Reason)
	payload := m.Payload.WithID(s.topic.log.ID(m)).With(record.OnlyFor, nil).WithDeadLetter(past)
	dead := past.Attempts >= cmp.Or(req.MaxAttempts, cfg.MaxAttempts)

	// The history and the counts stay with the original.
	origin := cmp.Or(e.catalog.topicsByID[past.TopicID].subscriptionOf(s.group), s)
	if _, there := origin.topic.log.Get(past.Seq); there && origin.topic.ID == past.TopicID {
		origin.Trace(past.Seq, mqtype.TraceEvent{Kind: mqtype.TraceFailed, Attempt: past.Attempts, Reason: past.Reason, Consumer: c.Name})
		if dead {
			origin.Trace(past.Seq, mqtype.TraceEvent{Kind: mqtype.TraceDeadLettered, Attempt: past.Attempts, Reason: past.Reason})
			origin.SetDisposition(past.Seq, delivery.Status{Stage: delivery.GivenUp, Attempts: past.Attempts, Reason: past.Reason})
		}
	}
	origin.SentBack(dead)
	if origin.KeepsFailing() {
		origin.logFailure(delivery.Failure{Seq: past.Seq, Attempt: past.Attempts, KeepsFailing: true})
	}
	origin.changed()

	if dead {
		t := e.catalog.useTopic(s.group.deadLetterTopic())
		t.append(backend.AnyQueue, payload, nil)
		t.noteLast(mqtype.TraceEvent{Kind: mqtype.TraceStored})
		s.logDeadLetter(m, past.Attempts)
		return
	}
	now, delay := e.now(), span(cmp.Or(req.Delay, cfg.Backoff[min(past.Attempts, len(cfg.Backoff))-1]))
	e.catalog.useTopic(backend.RetryPrefix + s.group.Name).schedule(record.Waiting{
		SentAt: now.Wall(), Since: now.Steady, Due: now.Steady + delay, Payload: payload.WithNumber(record.DeliverAt, now.Wall()+delay),
	})
}

// retryTopic returns the topic in which the subscription's failed messages wait, or nil if it is no queue consumer's.
func (s *subscription) retryTopic() *topic {
	if t := s.engine.catalog.topics[backend.RetryPrefix+s.group.Name]; s.def.Pull && t != s.topic {
		return t
	}
	return nil
}

// retryOf returns the copy of a message that waits in the group's retry topic.
func (s *subscription) retryOf(id record.ID) (past record.DeadLetter, due int64, ok bool) {
	if t := s.retryTopic(); t != nil {
		if timer, found := t.timers.Find(id); found {
			past = timer.Payload.DeadLetter()
			return past, s.engine.dueOf(&timer.Waiting), past.TopicID == s.topic.ID
		}
		if copies := t.log.FindID(id); len(copies) > 0 {
			last, reading := copies[len(copies)-1], t.subscriptionOf(s.group)
			past = last.Payload.DeadLetter()
			return past, last.At().Steady, past.TopicID == s.topic.ID && (reading == nil || reading.Needs(last))
		}
	}
	return past, 0, false
}
