package engine

import "github.com/pocketmq/mq/internal/backend"

func (e *Engine) Occupy(l backend.Lane) {
	e.lock()
	defer e.unlock()
	if s := e.subscriptions[l.Subscription]; s != nil {
		s.Occupy(l.Queue, l.MessageGroup)
	}
}

func (e *Engine) Vacate(l backend.Lane) {
	e.lock()
	defer e.unlock()
	if s := e.subscriptions[l.Subscription]; s != nil && e.refusal() == nil {
		s.Vacate(l.Queue, l.MessageGroup)
		s.notify()
	}
}

// keepsLanes reports whether the consumer is sure to say when a handler returns or times out, so that a lane can wait
// for that after a purge or a reset.
func (c *consumer) keepsLanes() bool { return c.Kind == backend.Push && !c.Foreign }
