package engine

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

func (op *operating) GroupBacklog(ctx context.Context, group, topic, messageGroup string) (n int64, err error) {
	count := func() (*subscription, error) {
		s, err := op.catalog.findSubscription(group, topic)
		if err == nil && rules.Printable([]byte(messageGroup)) { // anything else could name a queue's lane
			n = s.LaneLength([]byte(messageGroup))
		}
		return s, err
	}
	err = op.read(ctx, func() error {
		if err := op.loadMayUnlock(ctx, func() { _, _ = count() }); err != nil {
			return err
		}
		s, err := count()
		if err == nil {
			s.changed()
		}
		return err
	})
	return n, err
}

func (op *operating) BlockedGroups(ctx context.Context, group, topic string, from uint64) (page []backend.BlockedGroup, err error) {
	err = op.read(ctx, func() error {
		for {
			s, err := op.catalog.findSubscription(group, topic)
			if err != nil {
				return err
			}
			var found []backend.BlockedGroup
			next := from
			loaded := op.journal.InMemory(func() { found, next = s.blockedGroups(from) })
			s.changed()
			if loaded && (len(found) > 0 || next == from) {
				page = found
				return nil
			}
			if loaded {
				from = next
			}
			if err := op.await(ctx, nil); err != nil {
				return err
			}
		}
	})
	return page, err
}

// blockedGroups looks at a few of the cold messages, and returns where to go on.
func (s *subscription) blockedGroups(from uint64) (page []backend.BlockedGroup, next uint64) {
	next = from
	for _, m := range s.Deferred(from, keyPageLength) {
		name, id := m.Payload.Field(record.Group), s.topic.log.ID(m)
		next = m.Seq + 1
		if n := s.LaneLength(name); n > 0 && !s.WaitsUntried(m) {
			status := s.status(found{topic: s.topic, copies: []topiclog.Message{m}}, id)
			blocked := mqtype.BlockedGroup{Group: mqtype.MessageGroup(name), Messages: n, Head: mqtype.MessageID(m.Payload.Name(id)), Status: status}
			page = append(page, backend.BlockedGroup{BlockedGroup: blocked, Next: next})
		}
	}
	return page, next
}
