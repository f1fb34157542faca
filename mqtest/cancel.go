package mqtest

import (
	"context"
	"slices"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/format/record"
)

// Drain has a simple consumer, which the broker does not tell of a cancellation. So the test kit tells its handler.

// drainCall is a handler that Drain is running.
type drainCall struct {
	topic  string
	ids    []record.ID
	cancel context.CancelCauseFunc
}

// watchDrain returns the context for a handler of Drain, and the function that ends it.
func (r *activity) watchDrain(ctx context.Context, ds []*mq.Delivery) (_ context.Context, end func()) {
	c := &drainCall{topic: ds[0].Topic}
	for _, d := range ds {
		c.ids = append(c.ids, record.IDFor(string(d.ID)))
	}
	ctx, c.cancel = context.WithCancelCause(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draining[c] = struct{}{}
	return ctx, func() {
		c.cancel(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.draining, c)
	}
}

func (w trackingBackend) Cancel(ctx context.Context, topic string, id record.ID) error {
	if err := w.Backend.Cancel(ctx, topic, id); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.draining {
		if c.topic == topic && slices.Contains(c.ids, id) {
			c.cancel(mq.ErrCancelled)
		}
	}
	return nil
}

// spareCancelled keeps the other messages of a batch from spending an attempt because one has been cancelled.
func spareCancelled(failures []error) {
	for i, err := range failures {
		if err != nil {
			failures[i] = mq.Postpone(0)
		}
	}
}
