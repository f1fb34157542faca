package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

// A pull subscription leases nothing. Its committed offsets are the floors of its delivery state, and each
// member reads the topic's log by itself, for the queues that it has been given.

// pollState is how far a pull consumer has polled.
type pollState struct {
	polled   []int64       // for each queue, the next offset to return; never if it is not assigned
	returned map[int]int64 // for each queue, the offset after the last message that a poll has returned
	seq      uint64        // where to go on
	lost     bool          // seq has to be found again
	yielding bool          // its last poll has stopped at a message that it leaves to others
	liveness
}

func (r *pollState) offset(queue int) int64 {
	if queue < 0 || queue >= len(r.polled) {
		return never
	}
	return r.polled[queue]
}

// rebalance deals the queues out to the members of a pull subscription, in the order of their arrival.
func (s *subscription) rebalance() {
	if !s.def.Pull {
		return
	}
	defer s.pollers.raise()
	if len(s.members) == 0 || s.members[0].consumer.Kind == backend.QueueConsumer {
		return
	}
	owners := widest(s.evictIdle())
	for _, m := range s.members {
		for queue := range max(s.topic.queueCount(), len(m.polled)) {
			if queue == len(m.polled) {
				m.polled = append(m.polled, never)
			}
			if len(owners) == 0 || owners[queue%len(owners)] != m {
				m.moveTo(queue, never)
			} else if m.polled[queue] == never {
				m.moveTo(queue, s.Floor(queue))
			}
		}
	}
}

// rewind makes the member go on from a queue's committed offset, if it has that queue.
func (m *member) rewind(queue int) {
	if m.offset(queue) != never {
		m.moveTo(queue, m.subscription.Floor(queue))
	}
}

// moveTo forgets what has been polled from a queue.
func (r *pollState) moveTo(queue int, offset int64) {
	r.polled[queue], r.lost = offset, r.lost || offset != never
	delete(r.returned, queue)
}

// hasUncommitted reports whether a message that was polled from one of the member's queues has yet to be committed.
func (m *member) hasUncommitted() bool {
	for queue, offset := range m.returned {
		if offset > m.subscription.Floor(queue) {
			return true
		}
	}
	return false
}

func (dl *delivering) findPullMember(id backend.ConsumerID) (*member, error) {
	c, err := dl.findConsumer(id)
	switch {
	case err != nil:
		return nil, err
	case len(c.members) == 0:
		return nil, c.lost
	}
	return c.members[0], nil
}

func (dl *delivering) Poll(ctx context.Context, id backend.ConsumerID, req backend.ReceiveRequest) (records []backend.Record, err error) {
	interrupted := false // while it was loading more, after some had been polled
	err = dl.read(ctx, func() error {
		if req.Max < 1 {
			return errs.Invalid("Max is %d; it cannot be negative", req.Max)
		}
		if m, err := dl.findPullMember(id); err == nil {
			m.beginPoll()
			defer m.endPoll()
		}
		var timeout <-chan time.Time
		if req.Wait > 0 {
			timeout = time.After(req.Wait) // real time, as in collect
		}
		size := 0
		for timedOut := req.Wait < 0; ; {
			m, err := dl.findPullMember(id)
			if err == nil {
				err = m.subscription.checkReadable()
			}
			if err == nil && m.lost && len(records) > 0 { // A queue has been reset or assigned while more were loading.
				return nil
			}
			if err == nil {
				var more bool
				records, more, err = m.poll(records, &size, req.Max, quota.From(ctx))
				switch {
				case dl.journal.Err() != nil:
					m.returned = nil // The records are not returned, so a successor must not go on behind them.
					return dl.closedOrErr()
				case len(records) > 0 && (!more || !dl.journal.Missed()) || err == nil && timedOut && !more:
					return nil
				case err != nil:
				case more:
					err = dl.await(ctx, m.subscription.backpressure())
				default:
					timedOut, err = dl.awaitSignalUntil(ctx, &m.subscription.pollers, timeout)
				}
			}
			if err != nil {
				interrupted = len(records) > 0
				return err
			}
		}
	})
	if err != nil && !interrupted {
		return nil, err
	}
	return records, nil
}

// awaitPollable returns once a poll would pass a message, or fail. It counts as polling.
func (c *consumer) awaitPollable(ctx context.Context) (err error) {
	if c.closedOrErr() != nil {
		return nil
	}
	m := c.members[0]
	m.beginPoll()
	defer m.endPoll()
	for s := m.subscription; err == nil && c.closedOrErr() == nil && !s.deleted; {
		end, more := s.pollLimit()
		if more || !s.halted() && (m.lost || m.seq < min(end, s.topic.log.End().Seq) && !m.yielding) {
			return nil
		}
		err = c.engine.awaitSignal(ctx, &s.pollers)
		m.yielding = false
	}
	return err
}

// poll appends messages until there are limit, and adds to their size. It passes over a bounded number, and reports
// whether that or missing data has stopped it. It also stops, with an error, at a message for which the account has no room.
func (m *member) poll(records []backend.Record, size *int, limit int, account *quota.Account) (_ []backend.Record, more bool, err error) {
	s, t := m.subscription, m.subscription.topic
	if s.halted() {
		return records, false, account.Admit(len(records), *size)
	}
	maxCount, maxBytes := account.Limit()
	limit, maxBytes = min(limit, maxCount), min(backend.ReceiveBytes, maxBytes)
	if m.lost {
		var seq uint64
		if !s.engine.journal.InMemory(func() { seq = t.log.SeekOffsets(m.offset) }) {
			return records, true, nil
		}
		m.seq, m.lost = seq, false
	}
	if m.returned == nil {
		m.returned = map[int]int64{}
	}
	end, more := s.pollLimit()
	had, hadSize := len(records), *size
	var message topiclog.Message
	for passed := 0; m.seq < end; passed++ {
		if len(records) >= limit || *size >= maxBytes || passed-(len(records)-had) >= scanCount {
			more = true
			break
		}
		found, loaded := s.Read(m.seq, &message)
		if !found || !loaded || message.Seq >= end {
			more = more || !loaded
			break
		}
		unread := message.Offset >= m.offset(message.Queue)
		if unread && s.Takes(message) {
			if m.leavesToOthers(message) {
				more = m.handOverQueue(message) || more
				m.yielding = !more
				break
			}
			err = account.Admit(len(records)+1, *size+len(message.Payload))
			if err != nil {
				break
			}
			records = append(records, t.record(message))
			*size += len(message.Payload)
			m.returned[message.Queue] = message.Offset + 1
			s.Trace(message.Seq, mqtype.TraceEvent{Kind: mqtype.TraceDelivered, Attempt: 1, Consumer: m.consumer.Name})
		}
		m.seq = message.Seq + 1
		if unread {
			m.polled[message.Queue] = message.Offset + 1
		}
	}
	s.countPulled(len(records)-had, *size-hadSize)
	return records, more, cmp.Or(err, account.Admit(len(records), *size))
}

// countPulled counts messages that were handed out by offset, and has their trace events stored.
func (s *subscription) countPulled(n, size int) {
	s.Pulled(n, size)
	if n > 0 && s.topic.Config.Trace {
		s.MustSave()
		s.saveSoon()
	}
}

// pollLimit returns the sequence number that members may not pass. A message group may change its queue at
// a resize, so all that came before has to be committed first. It also reports whether to ask again.
func (s *subscription) pollLimit() (end uint64, more bool) {
	resizes := s.topic.Resizes
	if s.group.Config.Order != mqtype.OrderNone && len(resizes) > 0 && resizes[len(resizes)-1] > s.Cursor() {
		more, _ = s.skipUnwanted(never, never)
		if i, _ := slices.BinarySearch(resizes, s.Cursor()+1); i < len(resizes) {
			return resizes[i], more
		}
	}
	return never, false
}

func (dl *delivering) Assignment(ctx context.Context, id backend.ConsumerID) (queues []mqtype.AssignedQueue, err error) {
	err = dl.read(ctx, func() error {
		m, err := dl.findPullMember(id)
		if err == nil {
			queues = m.assignment()
		}
		return err
	})
	return queues, err
}

func (m *member) assignment() (queues []mqtype.AssignedQueue) {
	for queue, polled := range m.polled[:min(len(m.polled), m.subscription.topic.queueCount())] {
		if floor := m.subscription.Floor(queue); polled != never && m.subscription.topic.hasQueue(queue) {
			queues = append(queues, mqtype.AssignedQueue{ID: queue, Committed: floor, Polled: max(polled, floor)})
		}
	}
	return queues
}
