package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

// A queue consumer's subscription is a pull subscription whose members are given no queues: they say what they read.

// queueState is what a subscription knows of its queue consumers. None of it is stored.
type queueState struct {
	places map[int]place // by queue, where the last read ended, which spares the next a search
	reset  map[int]bool  // the queues whose queue consumer has yet to follow a reset
}

type place struct {
	offset int64
	seq    uint64 // no message of the queue at or above the offset lies before it
	passed int    // messages of other queues since the last of this one
	sought bool   // by a search, since then
}

// searchCount is the number of other queues' messages after which a search is quicker than reading on.
const searchCount = 1024

// findQueueMember returns a queue consumer's subscription to a topic.
func (dl *delivering) findQueueMember(id backend.ConsumerID, topic string) (*consumer, *subscription, error) {
	c, err := dl.findConsumer(id)
	if err != nil {
		return nil, nil, err
	}
	for _, m := range c.members {
		if m.subscription.topic.Name == topic {
			return c, m.subscription, nil
		}
	}
	return nil, nil, fmt.Errorf("the consumer's subscription to topic %.127q was %w", topic, errs.ErrNotFound)
}

func (dl *delivering) findQueue(id backend.ConsumerID, topic string, at backend.QueueOffset) (*consumer, *subscription, error) {
	c, s, err := dl.findQueueMember(id, topic)
	if err == nil {
		err = checkQueue(topic, at.Queue, s.topic.queueCount())
	}
	if err == nil && at.Offset < 0 {
		err = errs.Invalid("offset %d is negative", at.Offset)
	}
	return c, s, err
}

func (dl *delivering) Read(ctx context.Context, id backend.ConsumerID, req backend.ReadRequest) (r backend.ReadResult, err error) {
	err = dl.read(ctx, func() error {
		var timeout <-chan time.Time
		if req.Wait > 0 {
			timeout = time.After(req.Wait)
		}
		for timedOut := req.Wait <= 0; ; {
			c, s, err := dl.findQueue(id, req.Topic, req.QueueOffset)
			if err != nil {
				return err
			} else if err := s.checkReadable(); err != nil {
				return err
			}
			var more bool
			r, more = s.readQueue(c, req)
			switch {
			case req.Max <= 0 || r.Moved || r.Next != req.Offset || timedOut && !more:
				return nil
			case more:
				err = dl.await(ctx, nil)
			default:
				timedOut, err = dl.awaitSignalUntil(ctx, &s.pollers, timeout)
			}
			if err != nil {
				return err
			}
		}
	})
	return r, err
}

// readQueue passes over a bounded number of messages. It reports whether that, or missing data, has stopped it.
func (s *subscription) readQueue(c *consumer, req backend.ReadRequest) (_ backend.ReadResult, more bool) {
	t, q := s.topic, req.Queue
	r := backend.ReadResult{Next: req.Offset, First: t.log.Start().Offset(q), End: t.log.End().Offset(q), Committed: s.Floor(q)}
	switch {
	case req.Max <= 0:
		return r, false
	case s.reset[q] && req.Offset != r.Committed, req.Offset > r.End:
		r.Next, r.Moved = r.Committed, true
		return r, false
	}
	delete(s.reset, q)
	if req.Offset == r.End || s.halted() {
		return r, false
	}
	at, ok := s.places[q]
	if !ok || at.offset != req.Offset || at.passed >= searchCount && !at.sought {
		var seq uint64
		if !s.engine.journal.InMemory(func() { seq = t.seekOffset(req.QueueOffset) }) {
			return r, true
		}
		at = place{offset: req.Offset, seq: seq, sought: true}
	}
	own := s.members[slices.IndexFunc(s.members, func(m *member) bool { return m.consumer == c })]
	size := 0
	var m topiclog.Message
	for n := 0; at.offset < r.End && len(r.Records) < req.Max && (size == 0 || size < min(req.MaxBytes, backend.ReceiveBytes)); n++ {
		found, loaded := s.Read(at.seq, &m)
		more = !loaded || n == scanCount
		if more {
			break
		}
		if !found { // The rest has been removed.
			at.offset = r.End
			break
		}
		unread := m.Queue == q && m.Offset >= at.offset
		if unread && s.Takes(m) {
			if own.leavesToOthers(m) {
				break
			}
			r.Records = append(r.Records, t.record(m))
			size += len(m.Payload)
			s.Trace(m.Seq, mqtype.TraceEvent{Kind: mqtype.TraceDelivered, Attempt: 1, Consumer: c.Name})
		}
		at.seq = m.Seq + 1
		at.passed++
		if unread {
			at = place{offset: m.Offset + 1, seq: at.seq}
		}
	}
	r.Next = at.offset
	if s.places == nil {
		s.places = map[int]place{}
	}
	s.places[q] = at
	s.countPulled(len(r.Records), size)
	return r, more
}

func (dl *delivering) SetOffset(ctx context.Context, id backend.ConsumerID, topic string, to backend.QueueOffset, rewind bool) error {
	return dl.call(ctx, func() (*journal.Commit, error) {
		err := dl.loadMayUnlock(ctx, func() {
			if _, s, err := dl.findQueue(id, topic, to); err == nil && rewind && to.Offset < s.Floor(to.Queue) {
				s.topic.seekOffset(backend.QueueOffset{Queue: to.Queue, Offset: max(to.Offset, s.topic.log.Start().Offset(to.Queue))})
			}
		})
		if err != nil {
			return nil, err
		}
		_, s, err := dl.findQueue(id, topic, to)
		if err != nil {
			return nil, err
		}
		t, q := s.topic, to.Queue
		switch offset := max(to.Offset, t.log.Start().Offset(q)); {
		case to.Offset > t.log.End().Offset(q):
			return nil, errs.Invalid("offset %d is beyond queue %d of topic %q, which ends at %d", to.Offset, q, topic, t.log.End().Offset(q))
		case s.reset[q]:
		case to.Offset > s.Floor(q):
			if err := s.commitMayUnlock(ctx, map[int]int64{q: to.Offset}); err != nil {
				return nil, err
			}
		case offset < s.Floor(q) && rewind:
			s.move(q, func() {
				s.ResetQueue(q, offset, t.seekOffset(backend.QueueOffset{Queue: q, Offset: offset}))
			})
			s.cancelCommits(q)
		}
		return s.saved(), nil
	})
}

// resetQueueConsumers makes the queue consumers of a queue follow its committed offset.
func (s *subscription) resetQueueConsumers(queue int) {
	if len(s.members) > 0 && s.members[0].consumer.Kind == backend.QueueConsumer {
		if s.reset == nil {
			s.reset = map[int]bool{}
		}
		s.reset[queue] = true
	}
}
