package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/pocketmq/mq"
)

// Run runs jobs, and blocks. When ctx ends, it stops as [mq.PushConsumer.Run] does, and returns nil. An error of one queue
// stops the others too. It returns [mq.ErrInvalid] without a handler, and [mq.ErrConflict] if the workers are running already.
func (w *Workers) Run(ctx context.Context) error {
	wait, err := w.Start(ctx)
	if err != nil {
		return err
	}
	return wait()
}

// Start is [Workers.Run] in the background. It returns once the workers have joined their queues. Wait blocks until they
// have stopped, and returns what Run would. After that they may run again.
func (w *Workers) Start(ctx context.Context) (wait func() error, err error) {
	ctx, stop := context.WithCancel(ctx)
	if err := w.begin(stop); err != nil {
		stop()
		return nil, err
	}
	consumers, err := w.join(ctx)
	if err != nil && ctx.Err() == nil { // Otherwise the workers were stopped as they started, which is no error.
		return nil, w.end(err)
	}
	var running sync.WaitGroup
	errs := make([]error, len(consumers))
	for i, c := range consumers {
		route := w.router()
		running.Go(func() {
			errs[i] = c.Run(ctx, route)
			stop()
		})
	}
	wait = sync.OnceValue(func() error {
		running.Wait()
		return w.end(errors.Join(errs...))
	})
	return wait, nil
}

func (w *Workers) begin(stop context.CancelFunc) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.err != nil:
		return w.err
	case len(w.handlers) == 0:
		return fmt.Errorf("jobs: run: %w", invalid("the workers have no handler; call Handle first"))
	case w.stop != nil:
		return fmt.Errorf("jobs: run: %w: the workers are running already; raise their Concurrency instead", mq.ErrConflict)
	}
	w.stop = stop
	return nil
}

// end follows each begin that has succeeded. It adds the mistakes that were made meanwhile to the run's own error.
func (w *Workers) end(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stop()
	w.stop = nil
	if err != nil {
		err = fmt.Errorf("jobs: run: %w", err)
	}
	return errors.Join(w.err, err)
}

// join opens a consumer for each queue, or for none.
func (w *Workers) join(ctx context.Context) (consumers []*mq.PushConsumer, err error) {
	for _, queue := range w.queues {
		var c *mq.PushConsumer
		err = w.client.declare(ctx, queue)
		if err == nil {
			c, err = w.client.broker.NewPushConsumer(ctx, queue, mq.Subscription{Topic: queue}, &w.push)
		}
		if err != nil {
			for _, c := range consumers {
				c.Close()
			}
			return nil, err
		}
		consumers = append(consumers, c)
	}
	return consumers, nil
}

// router returns the handler of one queue. It has its own copy of the configuration, since a job may outlive its Run.
func (w *Workers) router() mq.Handler {
	handlers, middleware := maps.Clone(w.handlers), slices.Clone(w.middleware)
	unknown := &unknownKinds{workers: w}
	return func(ctx context.Context, d *mq.Delivery) error {
		if h := handlers[d.Tag]; h != nil {
			return h(ctx, d, middleware)
		}
		if d.Tag == "" {
			return mq.DeadLetter(errors.New("the message is not a job, since it has no tag to name its kind"))
		}
		return unknown.postpone(ctx, d)
	}
}
