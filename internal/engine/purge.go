package engine

import (
	"context"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/topiclog"
)

// Purge implements backend.Operating.
func (e *Engine) Purge(ctx context.Context, name string, sel backend.Selection) (int, error) {
	return e.removing(ctx, sel, func(r *removal) error {
		var g *group
		if groupName, ok := strings.CutPrefix(name, backend.DeadLetterPrefix); ok {
			g = e.groups[groupName]
		}
		if g != nil {
			if err := r.orphans(ctx, g, (*subscription).purgeHeld); err != nil || e.topics[name] == nil {
				return err
			}
		}
		t, err := e.findTopic(name)
		if err != nil {
			return err
		}
		return r.from(ctx, t, func(m topiclog.Message) bool {
			if g != nil {
				if _, holder, held := g.origin(m); holder != nil {
					holder.purgeHeld(held)
				}
			}
			return true
		})
	})
}

func (s *subscription) purgeHeld(m topiclog.Message) {
	s.Forget(m)
	s.changed()
}
