package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

func (dl *delivering) Commit(ctx context.Context, id backend.ConsumerID, offsets []backend.QueueOffset) error {
	return dl.change(ctx, func() error {
		m, err := dl.findPullMember(id)
		if err != nil {
			return err
		}
		s := m.subscription
		for _, o := range offsets {
			if given, ok := m.lateCommit[o.Queue]; ok && o.Offset <= given {
				continue
			}
			if err := m.checkAssigned(o.Queue); err != nil {
				return err
			} else if o.Offset > max(m.polled[o.Queue], s.Floor(o.Queue)) {
				return fmt.Errorf("%w: offset %d of queue %d has not been polled since the queue was last assigned or reset", errs.ErrConflict, o.Offset-1, o.Queue)
			}
		}
		if len(offsets) == 0 && (m.lateCommit != nil || m.hasUncommitted()) {
			return errs.Invalid("no record is given, so nothing is committed; to commit all that has been polled, call CommitPolled")
		}
		return m.commitMayUnlock(ctx, offsets)
	})
}

func (dl *delivering) CommitPolled(ctx context.Context, id backend.ConsumerID) error {
	return dl.change(ctx, func() error {
		m, err := dl.findPullMember(id)
		if err != nil {
			return err
		}
		var offsets []backend.QueueOffset
		for queue, offset := range m.lateCommit {
			offsets = append(offsets, backend.QueueOffset{Queue: queue, Offset: offset})
		}
		for _, q := range m.assignment() {
			offsets = append(offsets, backend.QueueOffset{Queue: q.ID, Offset: q.Polled})
		}
		return m.commitMayUnlock(ctx, offsets)
	})
}

func (m *member) commitMayUnlock(ctx context.Context, offsets []backend.QueueOffset) error {
	s, floors := m.subscription, map[int]int64{}
	for _, o := range offsets {
		if o.Offset > s.Floor(o.Queue) {
			floors[o.Queue] = max(floors[o.Queue], o.Offset)
		}
	}
	if len(floors) > 0 {
		m.noteActivity()
	}
	return s.commitMayUnlock(ctx, floors)
}

// commitMayUnlock raises the committed offsets of some queues. It may let go of the lock between steps.
func (s *subscription) commitMayUnlock(ctx context.Context, floors map[int]int64) error {
	queues := slices.Sorted(maps.Keys(floors))
	s.committing = append(s.committing, &floors)
	defer func() { s.committing = without(s.committing, &floors) }()
	for from := uint64(never); ; {
		from = s.Commit(floors, from)
		for _, queue := range queues {
			s.endCommittedWaits(queue)
			for _, owner := range s.members {
				if floor := s.Floor(queue); owner.offset(queue) < floor { // The commit has come late, from the queue's last owner.
					owner.moveTo(queue, floor)
				}
			}
		}
		if len(floors) == 0 {
			s.SkipUnwanted(never)
			s.changed()
			return nil
		}
		s.changed()
		if err := s.engine.await(ctx, nil); err != nil {
			return unfinished(err)
		}
		if s.deleted {
			return nil // It is as if the commit had come just before that.
		}
	}
}

// cancelCommits takes a queue that is being reset out of the commits that are under way, as if they had come just before.
func (s *subscription) cancelCommits(queue int) {
	for _, floors := range s.committing {
		delete(*floors, queue)
	}
}

var errEvicted = fmt.Errorf("%w: the consumer has lost its queues, since it has not polled for %v; they go on from the last commit", errs.ErrConflict, idleTime)

func (m *member) checkAssigned(queue int) error {
	if m.evicted {
		return errEvicted
	}
	if m.offset(queue) == never {
		return fmt.Errorf("%w: queue %d is not assigned to this consumer; its owner goes on from the last commit", errs.ErrConflict, queue)
	}
	return nil
}

func (dl *delivering) Seek(ctx context.Context, id backend.ConsumerID, to backend.Position) error {
	return dl.change(ctx, func() error {
		err := dl.loadMayUnlock(ctx, func() {
			if m, err := dl.findPullMember(id); err == nil && m.subscription.topic.checkReset(to) == nil {
				m.subscription.topic.locate(to)
				m.subscription.topic.seek(to)
			}
		})
		if err != nil {
			return err
		}
		m, err := dl.findPullMember(id)
		if err != nil {
			return err
		}
		m.resume()
		s, t := m.subscription, m.subscription.topic
		err = t.checkReset(to)
		if to.Kind == backend.AtOffset {
			err = cmp.Or(err, m.checkAssigned(to.Queue))
		}
		if err != nil {
			return err
		}
		_, floors := t.locate(to)
		seq := t.seek(to)
		s.move(allQueues, func() {
			for _, q := range m.assignment() {
				if to.Kind != backend.AtOffset || to.Queue == q.ID {
					s.ResetQueue(q.ID, offsetsOf(floors)(q.ID), seq)
					m.rewind(q.ID)
					s.cancelCommits(q.ID)
				}
			}
		})
		return nil
	})
}
