package engine

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/record"
	"github.com/pocketmq/mq/internal/topiclog"
)

// GroupBacklog implements backend.Inspecting.
func (e *Engine) GroupBacklog(ctx context.Context, group, topic, messageGroup string) (n int64, err error) {
	err = e.read(ctx, func() error {
		s, err := e.findSubscription(group, topic)
		if err == nil && printable([]byte(messageGroup)) { // anything else could name a queue's lane
			n = s.LaneLength([]byte(messageGroup))
			s.changed()
		}
		return err
	})
	return n, err
}

// BlockedGroups implements backend.Inspecting.
func (e *Engine) BlockedGroups(ctx context.Context, group, topic string, from uint64) (page []backend.BlockedGroup, err error) {
	err = e.read(ctx, func() error {
		for {
			s, err := e.findSubscription(group, topic)
			if err != nil {
				return err
			}
			cold := s.Cold(from, keyPageLength)
			for _, m := range cold {
				name, id := m.Payload.Field(record.Group), s.topic.log.ID(m)
				if from = m.Seq + 1; s.LaneLength(name) > 0 {
					status := s.status(found{topic: s.topic, copies: []topiclog.Message{m}}, id)
					page = append(page, backend.BlockedGroup{
						Group: string(name), Messages: s.LaneLength(name), Head: m.Payload.Name(id), Status: status, Next: from,
					})
				}
			}
			if s.changed(); len(page) > 0 || len(cold) == 0 {
				return nil
			}
			if err := e.await(ctx, nil); err != nil {
				return err
			}
		}
	})
	return page, err
}
