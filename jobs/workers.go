package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq"
)

// Workers run the jobs of the kinds that they have handlers for. Give them those and their middleware before they run.
// Any number of Workers, in any process, share a queue.
type Workers struct {
	client *Client
	push   mq.PushOptions
	logger *slog.Logger

	// While stop is set, the workers are running, and the three fields above it do not change.
	mu         sync.Mutex
	handlers   map[string]handler
	queues     []string
	middleware []Middleware
	stop       context.CancelFunc
	err        error // the mistakes of Handle and Use
}

// WorkerOptions configures workers.
type WorkerOptions struct {
	// Concurrency is the most jobs that these workers run at once, for each queue. The default is 20.
	Concurrency int
	// DrainTimeout is how long a stopping Run waits for jobs before it ends their contexts. The default is 10 s, and a
	// negative value does not wait.
	DrainTimeout time.Duration
	// Logger hears of panics, and once a minute of kinds that have no handler. The default is [slog.Default].
	Logger *slog.Logger
}

// NewWorkers returns workers without handlers.
func NewWorkers(c *Client, opts *WorkerOptions) *Workers {
	o := cmp.Or(opts, &WorkerOptions{})
	return &Workers{
		client:   c,
		push:     mq.PushOptions{Concurrency: o.Concurrency, DrainTimeout: o.DrainTimeout},
		logger:   cmp.Or(o.Logger, slog.Default()),
		handlers: map[string]handler{},
	}
}

// Handle gives workers the handler of a kind. Nil finishes a job. An error or a panic spends an attempt, and the job comes
// back after the kind's backoff; [mq.RetryAfter], [mq.Postpone] and [mq.DeadLetter] choose otherwise. A job whose
// arguments cannot be decoded is a dead letter.
//
// A mistake makes [Workers.Run] return an error: a bad kind, a second handler for a name, or a call while it is running.
func Handle[T any](w *Workers, k Kind[T], h func(ctx context.Context, j *Job[T]) error) {
	w.configure(fmt.Sprintf("handle %q", k.Name), func() error {
		switch err := k.check(); {
		case err != nil:
			return err
		case h == nil:
			return invalid("the handler is nil")
		case w.handlers[k.Name] != nil:
			return fmt.Errorf("%w: a kind of that name has a handler already", mq.ErrConflict)
		}
		w.handlers[k.Name] = handlerFor(w, k, h)
		if !slices.Contains(w.queues, k.queue()) {
			w.queues = append(w.queues, k.queue())
		}
		return nil
	})
}

// Use adds middleware for all kinds, before or after [Handle]. The first is the outermost.
func (w *Workers) Use(middleware ...Middleware) {
	w.configure("use", func() error {
		if slices.ContainsFunc(middleware, func(m Middleware) bool { return m == nil }) {
			return invalid("a middleware is nil")
		}
		w.middleware = append(w.middleware, middleware...)
		return nil
	})
}

// configure makes a change, or keeps its error for Run.
func (w *Workers) configure(op string, change func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var err error
	if w.stop == nil {
		err = change()
	} else {
		err = fmt.Errorf("%w: the workers were running already", mq.ErrConflict)
		w.stop()
	}
	if err != nil {
		w.err = errors.Join(w.err, fmt.Errorf("jobs: %s: %w", op, err))
	}
}
