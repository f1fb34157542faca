package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// lockTime is twice as long as RocketMQ's clients trust a lock.
const lockTime = time.Minute

type queueLock struct {
	holder *consumer
	until  time.Time // real time, since the holder's is
}

// roster is the open readers of a group that share its queues.
type roster struct {
	readers []*consumer
	changed signal
}

func (c *consumer) onRoster() bool { return c.Kind == backend.Reader && !c.Broadcast }

func (e *Engine) enrol(c *consumer) {
	if !c.onRoster() {
		return
	}
	r := e.rosters[c.Group]
	if r == nil {
		r = &roster{}
		e.rosters[c.Group] = r
	}
	r.readers = append(r.readers, c)
	r.changed.raise()
}

func (e *Engine) strike(c *consumer) {
	if r := e.rosters[c.Group]; r != nil && c.onRoster() {
		r.readers = without(r.readers, c)
		if len(r.readers) == 0 {
			delete(e.rosters, c.Group)
		}
		r.changed.raise()
	}
}

func (e *Engine) Peers(ctx context.Context, id backend.ConsumerID, known []string) (names []string, err error) {
	err = e.read(ctx, func() error {
		for {
			c, err := e.findConsumer(id)
			if err != nil {
				return err
			} else if !c.onRoster() {
				return errs.Invalid("a broadcast consumer has no peers")
			}
			r := e.rosters[c.Group]
			names = names[:0]
			for _, peer := range r.readers {
				names = append(names, peer.Name)
			}
			slices.Sort(names)
			names = slices.Compact(names)
			if !slices.Equal(names, known) {
				return nil
			}
			if err := e.awaitSignal(ctx, &r.changed); err != nil {
				return err
			}
		}
	})
	return names, err
}

func (e *Engine) Lock(ctx context.Context, id backend.ConsumerID, topic string, queues []int, release bool) (granted []int, err error) {
	err = e.read(ctx, func() error {
		c, s, err := e.findReading(id, topic)
		if err != nil {
			return err
		}
		now := time.Now()
		maps.DeleteFunc(s.locks, func(_ int, l queueLock) bool { return l.holder.closed || now.After(l.until) })
		if s.locks == nil {
			s.locks = map[int]queueLock{}
		}
		for _, q := range queues {
			switch l, held := s.locks[q]; {
			case q < 0 || q >= s.topic.queueCount() || held && l.holder.Name != c.Name:
			case release:
				delete(s.locks, q)
			default:
				s.locks[q], granted = queueLock{c, now.Add(lockTime)}, append(granted, q)
			}
		}
		return nil
	})
	return granted, err
}
