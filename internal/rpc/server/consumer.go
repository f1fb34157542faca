package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (s *server) OpenConsumer(ctx context.Context, req *wire.OpenConsumerRequest) (*wire.Nothing, error) {
	own := sessionOf(ctx)
	end := s.backend.CloseConsumer
	if req.GetResume() && req.GetResumeKey() != "" {
		end = s.backend.AbandonConsumer // Its subscriptions must outlast an opening that fails or is repeated.
	}
	if err := own.endConsumer(req.GetConsumer(), end); err != nil {
		return nil, err
	}
	spec := wire.From[backend.ConsumerSpec](req)
	subs := wire.FromEach[backend.Subscription](req.GetSubscriptions())
	if spec.Kind < backend.Simple || spec.Kind > backend.QueueConsumer || len(subs) == 0 || req.GetConsumer() == 0 ||
		spec.Kind != backend.Push && (spec.Broadcast && spec.Kind != backend.QueueConsumer || spec.RateLimit != 0) || spec.Kind == backend.Pull && len(subs) > 1 {
		return nil, errs.Invalid("a consumer needs an ID, a kind and a subscription; only a push consumer may broadcast or have a rate limit, and a pull consumer has one topic")
	}
	if req.GetResume() {
		var err error
		subs, err = s.remaining(ctx, spec, subs)
		if err != nil {
			return nil, err
		}
	}
	id, err := s.backend.OpenConsumer(ctx, spec, subs[0])
	if err != nil {
		return nil, err
	}
	for _, sub := range subs[1:] {
		if err := s.backend.Subscribe(ctx, id, sub); err != nil {
			return nil, errors.Join(err, end(id))
		}
	}
	if req.GetResume() && spec.Kind == backend.Push {
		if err := s.backend.Reclaim(ctx, id, wire.Each(req.GetClaims(), (*wire.Claim).Plain)); err != nil {
			return nil, errors.Join(err, end(id))
		}
	}
	return nothing(own.adopt(req.GetConsumer(), consumer{id, spec.Kind}, end))
}

// remaining returns those of a consumer's subscriptions that have not been deleted, or an error if none is left.
func (s *server) remaining(ctx context.Context, spec backend.ConsumerSpec, subs []backend.Subscription) (left []backend.Subscription, err error) {
	g, err := s.backend.Group(ctx, spec.Group)
	if err != nil {
		return nil, err
	}
	for _, sub := range subs {
		var err error
		if spec.Broadcast {
			_, err = s.backend.Topic(ctx, sub.Topic)
		} else if subscriptionTo(g, sub.Topic) < 0 { // A router leaves out those of a shard that is down.
			_, err = s.backend.Backlog(ctx, spec.Group, sub.Topic)
		}
		if err != nil && !errors.Is(err, errs.ErrNotFound) {
			return nil, err
		} else if err == nil {
			left = append(left, backend.Subscription{Topic: sub.Topic, Filter: sub.Filter, Resume: true})
		}
	}
	if len(left) == 0 {
		return nil, fmt.Errorf("%w: the consumer's subscriptions have been deleted", errs.ErrNotFound)
	}
	return left, nil
}

func subscriptionTo(g backend.Group, topic string) int {
	return slices.IndexFunc(g.Subscriptions, func(s backend.Subscription) bool { return s.Topic == topic })
}

type simpleCall interface {
	GetConsumer() uint64
	GetGroup() string
	GetTopic() string
}

// withSimple runs a call with the consumer that it names or, if it names none, with one of its own.
func (s *server) withSimple(ctx context.Context, req simpleCall, receives bool, call func(backend.ConsumerID) error) error {
	name, group, topic := req.GetConsumer(), req.GetGroup(), req.GetTopic()
	if name != 0 {
		kinds := []backend.ConsumerKind{backend.Simple, backend.Push} // a gateway settles a push consumer's leases
		if receives {
			kinds = kinds[:1]
		}
		id, err := sessionOf(ctx).consumer(name, kinds...)
		if err != nil {
			return err
		}
		return call(id)
	}
	sub := backend.Subscription{Topic: topic}
	g, err := s.backend.Group(ctx, group)
	if err == nil && subscriptionTo(g, topic) < 0 { // Its shard may be down.
		if _, err = s.backend.Backlog(ctx, group, topic); err == nil {
			g, err = s.backend.Group(ctx, group)
		}
	}
	switch i := subscriptionTo(g, topic); {
	case i >= 0:
		sub.Filter = g.Subscriptions[i].Filter
	case err != nil && !errors.Is(err, errs.ErrNotFound):
		return err
	case !receives:
		return fmt.Errorf("the subscription of group %.120q to topic %.127q was %w", group, topic, errs.ErrNotFound)
	}
	id, err := s.backend.OpenConsumer(ctx, backend.ConsumerSpec{Group: group, Kind: backend.Simple}, sub)
	if err != nil {
		return err
	}
	return errors.Join(call(id), s.backend.CloseConsumer(id))
}

func (s *server) Subscribe(ctx context.Context, req *wire.SubscribeRequest) (*wire.Nothing, error) {
	id, err := sessionOf(ctx).consumer(req.GetConsumer(), backend.Simple, backend.Push, backend.QueueConsumer)
	if err != nil {
		return nil, err
	}
	return nothing(s.backend.Subscribe(ctx, id, wire.From[backend.Subscription](req.GetSubscription())))
}

func (s *server) CloseConsumer(ctx context.Context, req *wire.Consumer) (*wire.Nothing, error) {
	return nothing(sessionOf(ctx).endConsumer(req.GetId(), s.backend.CloseConsumer))
}

func (s *server) SetOccupied(ctx context.Context, req *wire.SetOccupiedRequest) (*wire.Nothing, error) {
	own := sessionOf(ctx)
	if own == nil {
		return nil, errNoSession
	}
	own.mu.Lock()
	defer own.mu.Unlock()
	if own.life.Err() != nil {
		return nil, wire.ErrSessionLost
	}
	if req.GetVersion() > own.occupiedVersion {
		own.occupiedVersion = req.GetVersion()
		own.occupy(wire.FromEach[backend.Lane](req.GetLanes()))
	}
	return &wire.Nothing{}, nil
}

// occupy replaces the session's lanes. One that stays is never free in between. The caller holds the lock.
func (s *session) occupy(lanes []backend.Lane) {
	next := make(map[backend.Lane]bool, len(lanes))
	for _, l := range lanes {
		if !s.occupied[l] && !next[l] {
			s.server.backend.PauseLane(l)
		}
		next[l] = true
	}
	for l := range s.occupied {
		if !next[l] {
			s.server.backend.ResumeLane(l)
		}
	}
	s.occupied = next
}
