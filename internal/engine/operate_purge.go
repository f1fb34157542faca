package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
)

func (op *operating) Purge(ctx context.Context, name string, sel backend.Selection) (int, error) {
	return op.removing(ctx, sel, func(r *removal) error {
		var g *group
		if groupName, ok := strings.CutPrefix(name, backend.DeadLetterPrefix); ok {
			g = op.catalog.groups[groupName]
		}
		if g != nil {
			r.preview = g.previewLetter
			if err := r.orphansMayUnlock(ctx, g, (*subscription).purgeHeld); err != nil || op.catalog.topics[name] == nil {
				return err
			}
		}
		t, err := op.catalog.findTopic(name)
		if err != nil {
			return err
		}
		return r.removeFromMayUnlock(ctx, t, func(m topiclog.Message) bool {
			t.freeKey(m.Payload, t.log.ID(m))
			if g == nil {
				return true
			}
			origin, holder, held := g.origin(m)
			if holder != nil {
				holder.purgeHeld(held)
			}
			if origin != nil && !origin.sharedBeyond(g, m.Payload) {
				origin.freeKey(m.Payload, t.log.ID(m))
			}
			return true
		})
	})
}

func (s *subscription) purgeHeld(m topiclog.Message) {
	held := s.Status(m)
	s.Forget(m)
	s.SetDisposition(m.Seq, delivery.Status{Stage: delivery.GivenUp, Attempts: held.Attempts, Reason: held.Reason})
	s.changed()
}

// sharedBeyond reports whether another group wants a dead letter's message too, and so would get it again if its
// dedup key were freed.
func (t *topic) sharedBeyond(g *group, letter record.Payload) bool {
	return slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return s.group != g && s.Wants(letter) })
}
