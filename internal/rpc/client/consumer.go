package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// closeTimeout is how long closing a consumer waits for a server that seems to be there.
const closeTimeout = 5 * time.Second

// consumer outlasts sessions: the first of its calls in each opens it there.
type consumer struct {
	client *Client
	id     uint64
	spec   backend.ConsumerSpec
	life   context.Context
	end    context.CancelCauseFunc

	opening       chan struct{} // a lock, for the subscriptions and for opening
	subscriptions []*wire.Subscription
	session       atomic.Pointer[string] // in which it is open, or nil
	// polled is set while a pull consumer has polled and not committed, and lapsed once its session has taken that along.
	polled, lapsed atomic.Bool
	feed

	closing atomic.Bool
	closed  chan struct{}
}

var errConsumerClosed = fmt.Errorf("the consumer is %w", errs.ErrClosed)

func (c *Client) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	if spec.Kind == backend.Push && spec.Broadcast && spec.ResumeKey == "" {
		spec.ResumeKey = rand.Text()
	}
	con := &consumer{
		client: c, spec: spec, subscriptions: []*wire.Subscription{wire.To[wire.Subscription](first)},
		opening: make(chan struct{}, 1), closed: make(chan struct{}), feed: feed{running: running{}},
	}
	c.mu.Lock()
	c.lastConsumer++
	id := c.lastConsumer
	c.mu.Unlock()

	con.id = uint64(id)
	con.life, con.end = context.WithCancelCause(c.life)
	if err := con.open(ctx, first.Resume, false); err != nil {
		con.end(errConsumerClosed)
		return 0, err
	}
	c.mu.Lock()
	c.consumers[id] = con
	c.mu.Unlock()
	if spec.Kind == backend.Push && spec.Foreign {
		c.spawn(con.forgetSettled)
	}
	return id, nil
}

func (con *consumer) open(ctx context.Context, resume, endless bool) error {
	req := wire.To[wire.OpenConsumerRequest](con.spec)
	req.Consumer, req.Subscriptions, req.Resume, req.Claims = con.id, con.subscriptions, resume, con.claims()
	k := &call[wire.OpenConsumerRequest, wire.Nothing]{
		method: wire.BrokerClient.OpenConsumer, effect: repeatable, endless: endless, request: req,
		late: func(*wire.Nothing) {
			if con.life.Err() != nil {
				_ = con.closeThere() // nobody is there to tell
			}
		},
	}
	if _, err := k.do(ctx, con.client); err != nil {
		return err
	}
	con.lapsed.Store(con.polled.Load())
	con.session.Store(new(k.session))
	return nil
}

func (con *consumer) isOpenIn(l *link) bool {
	session := con.session.Load()
	return session != nil && *session == l.session
}

// openIn sees to it that the consumer is open in the link's session, or returns errLinkChanged.
func (con *consumer) openIn(ctx context.Context, l *link, endless bool) error {
	if con.isOpenIn(l) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(con.life, cancel)()
	defer context.AfterFunc(l.up, cancel)()
	select {
	case con.opening <- struct{}{}:
		defer func() { <-con.opening }()
	case <-ctx.Done():
	}
	var err error
	if cmp.Or(ctx.Err(), con.life.Err(), l.up.Err()) == nil && !con.isOpenIn(l) {
		err = con.open(ctx, true, endless)
	}
	if endless && backend.Patience(ctx) == 0 && (errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrOutcomeUnknown)) {
		sleep(ctx, con.life, wire.Pulse) // The broker is recovering from a failure of its store.
		return errLinkChanged
	}
	if ctx.Err() != nil || err == nil && !con.isOpenIn(l) {
		return errLinkChanged // the caller finds out what has ended
	}
	return err
}

func (c *Client) consumer(id backend.ConsumerID) (*consumer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if con := c.consumers[id]; con != nil {
		return con, nil
	}
	return nil, cmp.Or(c.Err(), errConsumerClosed)
}

// invokeFor makes a consumer's call.
func invokeFor[Req, Res any](ctx context.Context, c *Client, id backend.ConsumerID, k call[Req, Res]) (res *Res, err error) {
	k.consumer, err = c.consumer(id)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return k.do(ctx, c)
}

func (c *Client) Subscribe(ctx context.Context, id backend.ConsumerID, sub backend.Subscription) error {
	req := &wire.SubscribeRequest{Consumer: uint64(id), Subscription: wire.To[wire.Subscription](sub)}
	con, err := c.consumer(id)
	if err != nil {
		return err
	}
	k := &call[wire.SubscribeRequest, wire.Nothing]{method: wire.BrokerClient.Subscribe, request: req, effect: repeatable, consumer: con}
	_, err = k.do(ctx, c)
	cannotResume := errors.Is(err, errs.ErrNotFound) && !con.isOpenIn(c.link.Load())
	if err != nil && !cannotResume {
		return err
	}
	con.opening <- struct{}{}
	defer func() { <-con.opening }()
	if cannotResume {
		return con.beginAgain(ctx, req.GetSubscription())
	}
	con.subscriptions = slices.DeleteFunc(slices.Clone(con.subscriptions), func(s *wire.Subscription) bool { return s.GetTopic() == sub.Topic })
	con.subscriptions = append(con.subscriptions, req.GetSubscription())
	if session := con.session.Load(); session != nil && *session != k.session {
		con.reopen() // it has been opened elsewhere meanwhile, without this topic
	}
	return nil
}

// beginAgain opens a consumer whose subscriptions have all been deleted with a new one. The caller holds the opening lock.
func (con *consumer) beginAgain(ctx context.Context, sub *wire.Subscription) error {
	deleted := con.subscriptions
	con.subscriptions = []*wire.Subscription{sub}
	err := con.open(ctx, false, false)
	if err != nil {
		con.subscriptions = deleted
	}
	return err
}

// reopen makes the consumer's next call open it anew.
func (con *consumer) reopen() {
	con.session.Store(nil)
	con.interruptFetch()
}

func (c *Client) AbandonConsumer(id backend.ConsumerID) error { return c.CloseConsumer(id) }

// CloseConsumer returns at once without a server, and the closing goes on by itself.
func (c *Client) CloseConsumer(id backend.ConsumerID) error {
	con, err := c.consumer(id)
	if err != nil {
		return nil
	}
	if con.closing.Swap(true) {
		<-con.closed
		return nil
	}
	defer close(con.closed)
	err = con.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.consumers, id)
	return err
}

func (con *consumer) close() error {
	c, done := con.client, make(chan error, 1)
	con.end(errConsumerClosed)
	started := c.spawn(func() {
		con.awaitFeed()
		con.opening <- struct{}{} // the closing must not overtake an opening
		<-con.opening
		done <- con.closeThere()
	})
	if !started {
		return nil
	}
	select {
	case err := <-done:
		if errors.Is(err, errs.ErrOutcomeUnknown) && con.spec.Kind == backend.Push {
			return err
		}
	case <-c.link.Load().up.Done():
	case <-time.After(closeTimeout):
	}
	if n := con.unreported(); n > 0 {
		return fmt.Errorf("%w: %d messages may be delivered again: %w", errs.ErrOutcomeUnknown, n, c.unreachable(nil))
	}
	return nil
}

func (con *consumer) closeThere() error {
	_, err := (&call[wire.Consumer, wire.Nothing]{
		method: wire.BrokerClient.CloseConsumer, request: &wire.Consumer{Id: con.id}, effect: repeatable, endless: true,
	}).do(context.Background(), con.client)
	return err
}

// closeConsumers closes the push consumers, for the sake of their last outcomes. Goodbye closes the others.
func (c *Client) closeConsumers() error {
	c.mu.Lock()
	consumers := maps.Clone(c.consumers)
	c.mu.Unlock()
	var all sync.WaitGroup
	failures := make([]error, len(consumers))
	for i, id := range slices.Collect(maps.Keys(consumers)) {
		if con := consumers[id]; con.spec.Kind == backend.Push {
			con.end(errBrokerClosed)
			all.Go(func() { failures[i] = c.CloseConsumer(id) })
		}
	}
	all.Wait()
	return errors.Join(failures...)
}
