// Package relay is a backend that outlives the one behind it. When that is replaced, consumers are opened
// again on its successor, and calls that it turned away are repeated there.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// Relay passes calls on to the current backend.
type Relay struct {
	life context.Context
	end  context.CancelCauseFunc

	mu        sync.RWMutex
	current   backend.Backend
	consumers map[backend.ConsumerID]*consumer
	last      backend.ConsumerID
	occupied  []backend.Lane
}

// consumer is what it takes to open a consumer again.
type consumer struct {
	spec          backend.ConsumerSpec
	subscriptions []backend.Subscription
	id            backend.ConsumerID // at the current backend; zero if it came there without a subscription
}

var _ backend.Backend = (*Relay)(nil)

// New returns a relay to b.
func New(b backend.Backend) *Relay {
	r := &Relay{current: b, consumers: map[backend.ConsumerID]*consumer{}}
	r.life, r.end = context.WithCancelCause(context.Background())
	return r
}

// Replace closes the current backend, and goes on with the one that open returns.
func (r *Relay) Replace(open func() (backend.Backend, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.Err(); err != nil {
		return err
	}
	err := r.current.Close()
	next, openErr := open()
	if err = errors.Join(err, openErr); openErr != nil {
		r.end(err)
		return err
	}
	r.current = next
	for _, l := range r.occupied {
		next.Occupy(l)
	}
	for _, id := range slices.Sorted(maps.Keys(r.consumers)) {
		err = errors.Join(err, r.consumers[id].reopen(context.Background(), next))
	}
	return err
}

// delete makes a call that may end subscriptions, and forgets those: they must not come back with the next
// backend, not even if another consumer has made them anew by then.
func (r *Relay) delete(call func(backend.Backend) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := call(r.current)
	for _, c := range r.consumers {
		c.subscriptions = slices.DeleteFunc(c.subscriptions, func(s backend.Subscription) bool {
			return !c.stillHas(context.Background(), r.current, s)
		})
	}
	return err
}

func (c *consumer) stillHas(ctx context.Context, b backend.Backend, sub backend.Subscription) bool {
	g, err := b.Group(ctx, c.spec.Group)
	if err == nil && c.spec.Broadcast {
		_, err = b.Topic(ctx, sub.Topic)
		return err == nil
	}
	return slices.ContainsFunc(g.Subscriptions, func(s backend.Subscription) bool { return s.Topic == sub.Topic })
}

func (c *consumer) reopen(ctx context.Context, b backend.Backend) error {
	c.id = 0
	for _, sub := range c.subscriptions {
		sub.Start = backend.Position{}
		if err := c.subscribe(ctx, b, sub); err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) subscribe(ctx context.Context, b backend.Backend, sub backend.Subscription) (err error) {
	if c.id != 0 {
		return b.Subscribe(ctx, c.id, sub)
	}
	c.id, err = b.OpenConsumer(ctx, c.spec, sub)
	return err
}

// target returns the current backend, and what it calls a consumer: zero if it is closed.
func (r *Relay) target(id backend.ConsumerID) (backend.Backend, backend.ConsumerID) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if c := r.consumers[id]; c != nil {
		return r.current, c.id
	}
	return r.current, 0
}

// doFor makes a consumer's call, until it reaches a backend that has not been replaced.
func (r *Relay) doFor(id backend.ConsumerID, call func(backend.Backend, backend.ConsumerID) error) error {
	for b, inner := r.target(id); ; {
		err, called := call(b, inner), b
		if !errors.Is(err, errs.ErrClosed) || errors.Is(err, errs.ErrOutcomeUnknown) {
			return err
		}
		if b, inner = r.target(id); b == called {
			return cmp.Or(r.orphaned(id), err)
		}
	}
}

// orphaned returns the error of a consumer that is open, although the current backend does not know it.
func (r *Relay) orphaned(id backend.ConsumerID) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if c := r.consumers[id]; c != nil && c.id == 0 && r.Err() == nil {
		return fmt.Errorf("%w: the consumer's subscriptions have been deleted", errs.ErrNotFound)
	}
	return nil
}

func (r *Relay) do(call func(backend.Backend) error) error {
	return r.doFor(0, func(b backend.Backend, _ backend.ConsumerID) error { return call(b) })
}

func getFor[T any](r *Relay, id backend.ConsumerID, call func(backend.Backend, backend.ConsumerID) (T, error)) (result T, err error) {
	err = r.doFor(id, func(b backend.Backend, inner backend.ConsumerID) error {
		result, err = call(b, inner)
		return err
	})
	return result, err
}

func get[T any](r *Relay, call func(backend.Backend) (T, error)) (T, error) {
	return getFor(r, 0, func(b backend.Backend, _ backend.ConsumerID) (T, error) { return call(b) })
}

// OpenConsumer implements backend.Consuming.
func (r *Relay) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	id, err := r.current.OpenConsumer(ctx, spec, first)
	if err != nil {
		return 0, err
	}
	r.last++
	r.consumers[r.last] = &consumer{spec, []backend.Subscription{first}, id}
	return r.last, nil
}

// Subscribe implements backend.Consuming.
func (r *Relay) Subscribe(ctx context.Context, id backend.ConsumerID, sub backend.Subscription) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.consumers[id]
	if c == nil {
		return r.current.Subscribe(ctx, 0, sub)
	}
	err := c.subscribe(ctx, r.current, sub)
	if err == nil {
		c.subscriptions = append(slices.DeleteFunc(c.subscriptions, func(s backend.Subscription) bool { return s.Topic == sub.Topic }), sub)
	}
	return err
}

// CloseConsumer implements backend.Consuming.
func (r *Relay) CloseConsumer(id backend.ConsumerID) error {
	return r.endConsumer(id, backend.Backend.CloseConsumer)
}

// AbandonConsumer implements backend.Consuming.
func (r *Relay) AbandonConsumer(id backend.ConsumerID) error {
	return r.endConsumer(id, backend.Backend.AbandonConsumer)
}

func (r *Relay) endConsumer(id backend.ConsumerID, end func(backend.Backend, backend.ConsumerID) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.consumers[id]
	if c == nil {
		return nil
	}
	delete(r.consumers, id)
	return end(r.current, c.id)
}

// Close implements backend.Backend.
func (r *Relay) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.current.Close()
	r.end(r.current.Err())
	return err
}

// Done implements backend.Backend.
func (r *Relay) Done() <-chan struct{} { return r.life.Done() }

// Err implements backend.Backend.
func (r *Relay) Err() error { return context.Cause(r.life) }
