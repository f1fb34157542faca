package client

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

// This file has those calls of a shard that methods_gen.go lacks.

func (c *Client) Layout(ctx context.Context, known backend.Layout) (backend.Layout, error) {
	return plain[backend.Layout]((&call[wire.Layout, wire.Layout]{
		method: wire.BrokerClient.AwaitLayout, request: wire.To[wire.Layout](known), effect: watches, waits: true, endless: known != backend.Layout{},
	}).do(ctx, c))
}

func (c *Client) Ready(ctx context.Context, id backend.ConsumerID) error {
	_, err := invokeFor(ctx, c, id, call[wire.Consumer, wire.Nothing]{
		method: wire.BrokerClient.AwaitReady, request: &wire.Consumer{Id: uint64(id)}, effect: watches, waits: true, endless: true,
	})
	return err
}

func (c *Client) SettleAs(ctx context.Context, group string, outcomes []backend.Outcome) error {
	req := &wire.SettleRequest{Group: group, Outcomes: wire.OutcomesOf(outcomes)}
	if err := wire.CheckOutcomes(req.GetOutcomes()); err != nil {
		return err
	}
	_, err := (&call[wire.SettleRequest, wire.Nothing]{method: wire.BrokerClient.SettleAs, request: req, effect: repeatable, waits: true}).do(ctx, c)
	return err
}

func (c *Client) SendAcross(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	req := &wire.SendRequest{Messages: wire.Each(messages, wire.MessageOf), Across: true}
	if err := wire.CheckSize(req); err != nil {
		return err
	}
	origin := messages[0].Origin
	sent, err := retryWhileNoMemory(ctx, c, func() (*wire.SendResults, error) {
		return c.sendOnce(ctx, req, origin, origin != nil && origin.NoWait, false)
	})
	copy(results, sent.Plain(len(messages)))
	return err
}

func (c *Client) PrepareBranch(ctx context.Context, branch backend.Branch, messages []backend.Outgoing) ([]backend.Sent, error) {
	req := &wire.PrepareBranchRequest{Branch: wire.To[wire.Branch](branch), Messages: wire.Each(messages, wire.MessageOf)}
	res, err := retryWhileNoMemory(ctx, c, func() (*wire.SendResults, error) {
		return (&call[wire.PrepareBranchRequest, wire.SendResults]{method: wire.BrokerClient.PrepareBranch, request: req, effect: repeatable, waits: true}).do(ctx, c)
	})
	return res.Plain(len(messages)), err
}

func (c *Client) FinishBranch(ctx context.Context, id record.ID, verdict mqtype.TxState) ([]backend.Sent, error) {
	req := &wire.FinishBranchRequest{Id: id.String(), Verdict: wire.ResolveRequest_State(wire.Narrow(verdict))}
	res, err := (&call[wire.FinishBranchRequest, wire.SendResults]{method: wire.BrokerClient.FinishBranch, request: req, effect: repeatable, waits: true}).do(ctx, c)
	return res.Plain(0), err
}

func (c *Client) Halves(ctx context.Context, id record.ID) (backend.PendingTx, error) {
	res, err := invoke(ctx, c, reads, wire.BrokerClient.GetHalves, &wire.SpanName{Id: id.String()})
	return res.Plain(), err
}
