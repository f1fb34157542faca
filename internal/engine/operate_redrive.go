package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// origin returns the topic that a dead letter came from, if it is still there. If the group holds the
// message, it also returns that.
func (g *group) origin(letter topiclog.Message) (t *topic, holder *subscription, held topiclog.Message) {
	if !isDeadLetter(letter) {
		return nil, nil, held
	}
	dead := letter.Payload.DeadLetter()
	t = g.engine.catalog.topicsByID[dead.TopicID]
	if s := t.subscriptionOf(g); s != nil && s.HoldsAny() {
		if m, ok := t.log.Get(dead.Seq); ok && s.IsHeld(m) {
			return t, s, m
		}
	}
	return t, nil, held
}

// previewLetter makes the reads that redriving or purging a dead letter needs in the topic that it came from.
func (g *group) previewLetter(letter topiclog.Message) {
	t, holder, held := g.origin(letter)
	if holder != nil {
		holder.PreviewForget([]topiclog.Message{held})
	}
	if t != nil {
		t.previewMark(letter.Payload)
	}
	if t != nil && rules.IsDeadLetterTopic(t.Name) {
		t.revived(letter)
	}
}

// isDeadLetter is false for what was sent to a dead-letter topic, or redriven to one of its consumers.
func isDeadLetter(m topiclog.Message) bool {
	return m.Payload.Has(record.Dead) && !m.Payload.Has(record.OnlyFor)
}

// revived returns a dead letter as it was in the topic that it came from, which may have been a dead-letter
// topic too.
func (t *topic) revived(letter topiclog.Message) record.Payload {
	if !rules.IsDeadLetterTopic(t.Name) {
		return letter.Payload.With(record.Dead, nil)
	}
	if original, ok := t.log.Get(letter.Payload.DeadLetter().Seq); ok {
		return letter.Payload.With(record.Dead, original.Payload.Field(record.Dead))
	}
	return letter.Payload
}

func (s *subscription) redriveHeld(m topiclog.Message) {
	s.Trace(m.Seq, mqtype.TraceEvent{Kind: mqtype.TraceRedriven})
	s.Unhold(m)
	s.topic.retakeKey(m)
	s.changed()
}

func (op *operating) Redrive(ctx context.Context, name string, sel backend.Selection) (int, error) {
	return op.removing(ctx, sel, func(r *removal) error {
		g, err := op.catalog.findGroup(name)
		if err == nil {
			err = r.orphansMayUnlock(ctx, g, (*subscription).redriveHeld)
		}
		letters, stranded := op.catalog.topics[backend.DeadLetterPrefix+name], 0
		if err != nil || letters == nil {
			return err
		}
		r.preview, r.moves = g.previewLetter, true
		err = r.removeFromMayUnlock(ctx, letters, func(letter topiclog.Message) bool {
			t, holder, held := g.origin(letter)
			switch {
			case !isDeadLetter(letter):
				return false
			case holder != nil:
				holder.redriveHeld(held)
			case slices.ContainsFunc(g.subscriptions, func(s *subscription) bool { return s.topic == t }):
				revived := t.revived(letter).WithNumber(record.OnlyFor, int64(g.ID))
				sent := t.append(backend.AnyQueue, revived, nil)
				t.renewMark(revived, sent)
				t.noteLast(mqtype.TraceEvent{Kind: mqtype.TraceRedriven, ConsumerGroup: g.Name})
			default:
				stranded++
				return false
			}
			return true
		})
		if err == nil && stranded > 0 {
			err = fmt.Errorf("%d dead letters stay, because the subscription that they came from was %w", stranded, errs.ErrNotFound)
		}
		return err
	})
}
