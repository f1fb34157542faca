package client

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (c *Client) Read(ctx context.Context, id backend.ConsumerID, req backend.ReadRequest) (backend.ReadResult, error) {
	res, err := invokeFor(ctx, c, id, call[wire.ReadRequest, wire.ReadResult]{
		method: wire.BrokerClient.Read, effect: repeatable, waits: true,
		request: &wire.ReadRequest{
			Consumer: uint64(id), Topic: req.Topic, From: wire.To[wire.QueueOffset](req.QueueOffset),
			Max: wire.Narrow(req.Max), MaxBytes: wire.Narrow(req.MaxBytes), Wait: wire.DurationOf(req.Wait),
		},
	})
	return backend.ReadResult{
		Records: wire.Each(res.GetRecords(), (*wire.Record).Plain), Next: res.GetNext(), Moved: res.GetMoved(),
		First: res.GetFirst(), End: res.GetEnd(), Committed: res.GetCommitted(),
	}, err
}

func (c *Client) SetOffset(ctx context.Context, id backend.ConsumerID, topic string, to backend.QueueOffset, rewind bool) error {
	_, err := invokeFor(ctx, c, id, call[wire.SetOffsetRequest, wire.Nothing]{
		method: wire.BrokerClient.SetOffset, effect: repeatable,
		request: &wire.SetOffsetRequest{Consumer: uint64(id), Topic: topic, To: wire.To[wire.QueueOffset](to), Rewind: rewind},
	})
	return err
}

func (c *Client) SendBack(ctx context.Context, id backend.ConsumerID, req backend.SendBack) error {
	_, err := invokeFor(ctx, c, id, call[wire.SendBackRequest, wire.Nothing]{
		method: wire.BrokerClient.SendBack, effect: final,
		request: &wire.SendBackRequest{
			Consumer: uint64(id), Topic: req.Topic, At: wire.To[wire.QueueOffset](req.QueueOffset), Attempts: int64(req.Attempts),
			MaxAttempts: int64(req.MaxAttempts), Delay: wire.DurationOf(req.Delay), Reason: req.Reason,
		},
	})
	return err
}

func (c *Client) Peers(ctx context.Context, id backend.ConsumerID, known []string) ([]string, error) {
	res, err := invokeFor(ctx, c, id, call[wire.Peers, wire.Peers]{
		method: wire.BrokerClient.AwaitPeers, request: &wire.Peers{Consumer: uint64(id), Names: known}, effect: repeatable, waits: true, endless: true,
	})
	return res.GetNames(), err
}

func (c *Client) Lock(ctx context.Context, id backend.ConsumerID, topic string, queues []int, release bool) ([]int, error) {
	res, err := invokeFor(ctx, c, id, call[wire.LockRequest, wire.Locks]{
		method: wire.BrokerClient.LockQueues, effect: repeatable,
		request: &wire.LockRequest{Consumer: uint64(id), Topic: topic, Queues: wire.Each(queues, wire.Narrow), Release: release},
	})
	return wire.Each(res.GetQueues(), wire.Widen), err
}
