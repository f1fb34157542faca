package client

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

func (c *Client) Await(ctx context.Context, group, topic string, id record.ID) (mqtype.Result, error) {
	res, err := (&call[wire.AwaitRequest, wire.Result]{
		method: wire.BrokerClient.Await, effect: watches, waits: true, endless: true,
		request: &wire.AwaitRequest{Group: group, Topic: topic, Id: id.String()},
	}).do(ctx, c)
	return mqtype.Result{State: mqtype.MessageState(res.GetState()), Reason: res.GetReason(), Body: res.GetBody()}, err
}

func (c *Client) Cancellations(ctx context.Context, id backend.ConsumerID, known []backend.Claim) ([]backend.Claim, error) {
	res, err := invokeFor(ctx, c, id, call[wire.Cancellations, wire.Cancellations]{
		method: wire.BrokerClient.AwaitCancellations, effect: watches, waits: true, endless: true,
		request: &wire.Cancellations{Consumer: uint64(id), Leases: wire.Each(known, wire.ClaimOf)},
	})
	return wire.Each(res.GetLeases(), (*wire.Claim).Plain), err
}

// failAcksWithResults turns the acks that have a result into failed attempts, for a server that cannot store it.
func failAcksWithResults(outcomes []*wire.Outcome) {
	for _, o := range outcomes {
		if len(o.GetResult()) > 0 {
			o.Verdict, o.Reason, o.Result, o.Sends = wire.Outcome_RETRY, wire.ErrNoResults.Error(), nil, nil
		}
	}
}
