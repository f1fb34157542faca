package engine

import (
	"bytes"
	"cmp"
	"context"
	"iter"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// operating serves an operator, who looks into the broker or repairs it. It has no state of its own.
//
// Work that grows with a topic runs in steps, each of which leaves a state that may be stored. What a call reports as
// finished or removed is confirmed before it returns.
type operating struct {
	*core
	catalog     *catalog
	upkeep      *upkeep
	transacting *transacting
}

func (op *operating) ResetOffset(ctx context.Context, group, topic string, to backend.Position) error {
	return op.call(ctx, func() (*journal.Commit, error) {
		for {
			s, err := op.catalog.loadSubscriptionMayUnlock(ctx, group, topic, func(s *subscription) { s.previewReset(to) })
			if err != nil {
				return nil, err
			}
			if err := s.topic.checkReset(to); err != nil {
				return nil, err
			}
			if !s.Clearing() {
				s.resetTo(to)
				commit := op.journal.Confirm()
				_ = s.awaitCleared(ctx) // The reset holds with that commit.
				return commit, nil
			}
			if err := s.awaitCleared(ctx); err != nil {
				return nil, err
			}
		}
	})
}

func (s *subscription) previewReset(to backend.Position) {
	switch t := s.topic; {
	case t.checkReset(to) != nil:
	case to.Kind == backend.AtOffset:
		t.seek(to)
	default:
		t.locate(to)
		if _, few := s.PendingRefs(); !few {
			t.log.OffsetsAt(s.Oldest())
		}
	}
}

func (s *subscription) resetTo(to backend.Position) {
	t := s.topic
	if to.Kind == backend.AtOffset {
		s.move(to.Queue, func() { s.ResetQueue(to.Queue, to.Offset, t.seek(to)) })
	} else {
		s.move(allQueues, func() { s.resetAll(t.locate(to)) })
	}
	for queue := range t.queueCount() {
		if to.Kind != backend.AtOffset || to.Queue == queue {
			for _, m := range s.members {
				m.rewind(queue)
			}
			s.resetQueueConsumers(queue)
			s.cancelCommits(queue)
		}
	}
	t.log.ReviewKept()
}

// awaitCleared does what the reset of a queue has left to do, and lets go of the lock between steps. If it is
// interrupted, the subscription's alarm does the rest, even after a crash.
func (s *subscription) awaitCleared(ctx context.Context) error {
	for s.Clearing() {
		s.expire()
		if !s.Clearing() {
			break
		}
		if err := s.engine.await(ctx, s.engine.backpressure()); err != nil {
			return err
		}
	}
	return nil
}

// resetAll moves all queues. If too many messages are under way to give each a disposition, all from the first of them on
// count as skipped.
func (s *subscription) resetAll(seq uint64, floors []int64) {
	s.RestartRetention()
	refs, few := s.PendingRefs()
	if !few {
		s.cutSegments(s.topic.log.OffsetsAt(s.Oldest()))
	}
	for _, ref := range refs {
		if ref.Seq() < seq {
			s.SetDisposition(ref.Seq(), delivery.Status{Stage: delivery.Skipped})
		}
	}
	s.Reset(seq, floors)
}

func (op *operating) SetPaused(ctx context.Context, group, topic string, paused bool) error {
	return op.change(ctx, func() error {
		s, err := op.catalog.findSubscription(group, topic)
		if err == nil {
			s.def.Paused = paused
			s.engine.delivering.revocations.Add(1)
			s.saveDef()
			s.changed()
		}
		return err
	})
}

func (op *operating) RemoveMember(ctx context.Context, _ string) error {
	return op.read(ctx, func() error { return errs.Invalid("the broker is not part of a cluster") })
}

func (op *operating) Export(ctx context.Context) iter.Seq2[storage.Op, error] {
	return func(yield func(storage.Op, error) bool) {
		err := op.change(ctx, func() error {
			op.saveLingering()
			return nil
		})
		if err != nil {
			yield(storage.Op{}, err)
			return
		}
		op.export(ctx, op.store, yield)
	}
}

// export yields a store. It leaves out where the shards lie, which would be wrong wherever the copy is opened.
func (e *core) export(ctx context.Context, store storage.Store, yield func(storage.Op, error) bool) {
	wanted := true
	var stop error
	err := store.Scan(storage.Range{}, func(key, value []byte) bool {
		stop = cmp.Or(ctx.Err(), e.life.Err())
		if stop == nil && !bytes.Equal(key, keys.Placement) {
			wanted = yield(storage.Op{Kind: storage.OpSet, Key: key, Value: value}, nil)
		}
		return wanted && stop == nil
	})
	if stop != nil {
		err = cmp.Or(ctx.Err(), context.Cause(e.life))
	}
	if err != nil && wanted {
		yield(storage.Op{}, err)
	}
}
