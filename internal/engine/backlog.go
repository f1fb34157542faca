package engine

import (
	"context"

	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/mqtype"
)

// Backlog implements backend.Inspecting. What it shows as finished is confirmed when it returns.
func (e *Engine) Backlog(ctx context.Context, group, topic string) (b mqtype.Backlog, err error) {
	err = e.read(ctx, func() error {
		for {
			s, err := e.findSubscription(group, topic)
			if err != nil {
				return err
			}
			if counted, done := s.count(); done {
				b = s.backlog(counted)
				return e.await(ctx, s.saved())
			}
			if err := e.await(ctx, s.backpressure()); err != nil {
				return err
			}
		}
	})
	return b, err
}

// count does a bounded share of the work of counting the backlog, and returns it if that was the last.
func (s *subscription) count() (b delivery.Backlog, done bool) {
	s.Expire()
	done = !s.Count()
	s.changed()
	if done {
		b = s.Backlog()
	}
	return b, done
}

func (s *subscription) backlog(b delivery.Backlog) mqtype.Backlog {
	result := mqtype.Backlog{Ready: b.Ready, InFlight: b.InFlight, Retrying: b.Retrying}
	if b.Oldest != 0 {
		result.OldestAge = s.engine.age(b.Oldest)
	}
	return result
}
