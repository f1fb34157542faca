package client

import (
	"context"
	"errors"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

func (c *Client) QueueCount(ctx context.Context, topic string) (int, error) {
	res, err := invoke(ctx, c, reads, wire.BrokerClient.CountQueues, &wire.TopicName{Topic: topic})
	return int(res.GetCount()), err
}

func (c *Client) Recall(ctx context.Context, topic string, id record.ID) error {
	return invokeOften(ctx, c, wire.BrokerClient.Recall, &wire.MessageName{Topic: topic, Id: id.String()})
}

func (c *Client) Reschedule(ctx context.Context, topic string, id record.ID, at int64) error {
	return invokeOften(ctx, c, wire.BrokerClient.Reschedule, &wire.RescheduleRequest{Topic: topic, Id: id.String(), DeliverAt: wire.TimeOf(at)})
}

func (c *Client) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (backend.PendingTx, error) {
	req := &wire.PrepareRequest{
		Messages: wire.Each(messages, wire.MessageOf), TxGroup: spec.Group, FirstCheck: wire.DurationOf(spec.FirstCheck),
		CheckInterval: wire.DurationOf(spec.CheckInterval), MaxChecks: int64(spec.MaxChecks), Hold: spec.Hold,
	}
	if err := wire.CheckSize(req); err != nil {
		return backend.PendingTx{}, err
	}
	res, err := retryWhileNoMemory(ctx, c, func() (*wire.Transaction, error) { return c.prepareOnce(ctx, req, messages) })
	return res.Plain(), err
}

func (c *Client) prepareOnce(ctx context.Context, req *wire.PrepareRequest, messages []backend.Outgoing) (*wire.Transaction, error) {
	return (&call[wire.PrepareRequest, wire.Transaction]{
		method: wire.BrokerClient.Prepare, request: req, effect: repeatable, waits: true, linger: outcomeWait / 2, late: c.unhold, insists: true,
		prepare: func(id wire.Call) error {
			if len(messages) > 0 && messages[0].Origin != nil { // it is being passed on
				req.Origin = wire.OriginOf(*messages[0].Origin)
			} else {
				req.Origin = wire.OriginOf(c.originOf(id, false))
			}
			return nil
		},
	}).do(ctx, c)
}

// unholdFor is far longer than a session outlasts its connection.
const unholdFor = time.Minute

// unhold leaves a transaction to the checkers. It outlasts RetryFor, since the session may.
func (c *Client) unhold(tx *wire.Transaction) {
	ctx, cancel := context.WithTimeout(c.life, unholdFor)
	defer cancel()
	_, _ = (&call[wire.ResolveRequest, wire.Nothing]{ // or else the session's end does it
		method: wire.BrokerClient.Resolve, request: &wire.ResolveRequest{Id: tx.GetId(), State: wire.ResolveRequest_FAILED}, effect: final, endless: true,
	}).do(ctx, c)
}

func (c *Client) Resolve(ctx context.Context, id record.ID, state mqtype.TxState) error {
	err := invokeOften(ctx, c, wire.BrokerClient.Resolve, &wire.ResolveRequest{Id: id.String(), State: wire.ResolveRequest_State(wire.Narrow(state))})
	if errors.Is(err, errNoAnswer) {
		c.spawn(func() { c.unhold(&wire.Transaction{Id: id.String()}) })
	}
	return err
}

func (c *Client) NextCheck(ctx context.Context, group string) (backend.PendingTx, error) {
	res, err := (&call[wire.NextCheckRequest, wire.Transaction]{
		method: wire.BrokerClient.NextCheck, request: &wire.NextCheckRequest{TxGroup: group}, effect: repeatable, waits: true, endless: true, late: c.unhold,
	}).do(ctx, c)
	return res.Plain(), err
}

func (c *Client) PendingTxs(ctx context.Context, after uint64) ([]backend.PendingTx, error) {
	res, err := invoke(ctx, c, reads, wire.BrokerClient.ListTransactions, &wire.ListTransactionsRequest{After: after})
	return wire.Each(res.GetTransactions(), (*wire.Transaction).Plain), err
}
