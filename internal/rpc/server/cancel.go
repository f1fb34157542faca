package server

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (s *server) Await(ctx context.Context, req *wire.AwaitRequest) (*wire.Result, error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil {
		return nil, err
	}
	r, err := s.backend.Await(ctx, req.GetGroup(), req.GetTopic(), id)
	return &wire.Result{State: wire.Status_State(r.State), Reason: r.Reason, Body: r.Body}, err
}

func (s *server) AwaitCancellations(ctx context.Context, req *wire.Cancellations) (*wire.Cancellations, error) {
	known := wire.Each(req.GetLeases(), (*wire.Claim).Plain)
	req.Leases = nil
	quota.From(ctx).ReleaseRequest() // It must not hold that while it waits.
	return onConsumer(ctx, req.GetConsumer(), backend.Push, func(id backend.ConsumerID) (*wire.Cancellations, error) {
		claims, err := s.backend.Cancellations(ctx, id, known)
		return &wire.Cancellations{Leases: wire.Each(claims, wire.ClaimOf)}, err
	})
}
