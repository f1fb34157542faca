package engine

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// Reset implements backend.Operating.
func (e *Engine) Reset(ctx context.Context, group, topic string, to backend.Position) error {
	return e.change(ctx, func() error {
		s, err := e.findSubscription(group, topic)
		if err != nil {
			return err
		}
		t := s.topic
		if err := t.checkReset(to); err != nil {
			return err
		}
		s.move(func() {
			if to.Kind == backend.AtOffset {
				s.ResetQueue(to.Queue, to.Offset, t.seek(to))
			} else {
				s.resetAll(t.locate(to))
			}
		})
		for queue := range t.queueCount() {
			if to.Kind != backend.AtOffset || to.Queue == queue {
				for _, m := range s.members {
					m.rewind(queue)
				}
				s.resetReaders(queue)
			}
		}
		t.log.Abandoned()
		return nil
	})
}

// resetAll moves all queues. If too many messages are under way to give each a fate, all from the first of them on
// count as skipped.
func (s *subscription) resetAll(seq uint64, floors []int64) {
	s.Abandon()
	if !s.SkipPending(seq) {
		s.cutSegments(s.topic.log.OffsetsAt(s.Oldest()))
	}
	s.Reset(seq, floors)
}

// SetPaused implements backend.Operating.
func (e *Engine) SetPaused(ctx context.Context, group, topic string, paused bool) error {
	return e.change(ctx, func() error {
		s, err := e.findSubscription(group, topic)
		if err == nil {
			s.def.Paused = paused
			s.saveDef()
			s.changed()
		}
		return err
	})
}

// RemoveMember implements backend.Operating.
func (e *Engine) RemoveMember(ctx context.Context, _ string) error {
	return e.read(ctx, func() error { return errs.Invalid("the broker is not part of a cluster") })
}
