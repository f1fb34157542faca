package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

func (c *Client) Receive(ctx context.Context, id backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Lease, error) {
	res, err := invokeFor(ctx, c, id, call[wire.ReceiveRequest, wire.Leases]{
		method: wire.BrokerClient.Receive, effect: repeatable, waits: true, endless: req.Wait == 0, streams: true,
		request: &wire.ReceiveRequest{
			Consumer: uint64(id), Max: wire.Narrow(req.Max), PerGroup: wire.Narrow(req.PerGroup),
			Invisible: wire.DurationOf(req.Invisible), Wait: wire.DurationOf(req.Wait), Packed: true,
		},
		late: func(res *wire.Leases) {
			leases, _ := res.AppendTo(nil)
			_ = c.settle(c.life, id, backend.Unused(leases)) // or else they run out
		},
	})
	if err != nil {
		return nil, err
	}
	return res.AppendTo(nil)
}

func (c *Client) Settle(ctx context.Context, id backend.ConsumerID, outcomes []backend.Outcome) error {
	if con, _ := c.consumer(id); con != nil && con.spec.Kind == backend.Push {
		outcomes = slices.Clone(outcomes)
		con.mu.Lock()
		for i := range outcomes {
			defer con.forget(outcomes[i].Receipt)
			outcomes[i].Receipt = con.running.current(outcomes[i].Receipt)
		}
		con.mu.Unlock()
	}
	return c.settle(ctx, id, outcomes)
}

func (c *Client) settle(ctx context.Context, id backend.ConsumerID, outcomes []backend.Outcome) error {
	req := &wire.SettleRequest{Consumer: uint64(id), Outcomes: wire.OutcomesOf(outcomes)}
	if err := wire.CheckOutcomes(req.GetOutcomes()); err != nil && len(outcomes) > 1 {
		half := len(outcomes) / 2
		return errors.Join(c.settle(ctx, id, outcomes[:half]), c.settle(ctx, id, outcomes[half:]))
	} else if err != nil {
		return err
	}
	_, err := invokeFor(ctx, c, id, call[wire.SettleRequest, wire.Nothing]{
		method: wire.BrokerClient.Settle, request: req, effect: repeatable, linger: outcomeWait / 2,
		waits: hasSends(req.GetOutcomes()), streams: !hasSends(req.GetOutcomes()),
	})
	return err
}

func hasSends(outcomes []*wire.Outcome) bool {
	return slices.ContainsFunc(outcomes, func(o *wire.Outcome) bool { return len(o.GetSends()) > 0 })
}

func (c *Client) Poll(ctx context.Context, id backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Record, error) {
	con, err := c.consumer(id)
	if err != nil {
		return nil, err
	}
	res, err := (&call[wire.PollRequest, wire.Records]{
		method: wire.BrokerClient.Poll, effect: repeatable, waits: true, endless: req.Wait == 0, consumer: con,
		request: &wire.PollRequest{Consumer: con.id, Max: wire.Narrow(req.Max), Wait: wire.DurationOf(req.Wait)},
	}).do(ctx, c)
	if errors.Is(err, errs.ErrOutcomeUnknown) {
		con.reopen() // the server may count as polled what nobody has seen
	} else if len(res.GetRecords()) > 0 {
		con.polled.Store(true)
		con.lapsed.Store(false)
	}
	return wire.Each(res.GetRecords(), (*wire.Record).Plain), err
}

func (c *Client) Commit(ctx context.Context, id backend.ConsumerID, offsets []backend.QueueOffset) error {
	_, err := invokeFor(ctx, c, id, call[wire.CommitRequest, wire.Nothing]{
		method: wire.BrokerClient.Commit, effect: repeatable,
		request: &wire.CommitRequest{Consumer: uint64(id), Offsets: wire.ToEach[wire.QueueOffset](furthest(offsets))},
	})
	return err
}

func (c *Client) CommitPolled(ctx context.Context, id backend.ConsumerID) error {
	con, err := c.consumer(id)
	if err != nil {
		return err
	}
	_, err = (&call[wire.CommitRequest, wire.Nothing]{
		method: wire.BrokerClient.Commit, effect: repeatable, consumer: con,
		request: &wire.CommitRequest{Consumer: con.id, Polled: true},
		prepare: func(wire.Call) error {
			if !con.lapsed.Swap(false) {
				return nil
			}
			con.polled.Store(false)
			return fmt.Errorf("%w: the consumer has lost its queues since it polled, and goes on from the last commit", errs.ErrConflict)
		},
	}).do(ctx, c)
	if err == nil {
		con.polled.Store(false)
	}
	return err
}

// furthest keeps the highest offset of each queue.
func furthest(offsets []backend.QueueOffset) (kept []backend.QueueOffset) {
	index := map[int]int{}
	for _, o := range offsets {
		if i, seen := index[o.Queue]; seen {
			kept[i].Offset = max(kept[i].Offset, o.Offset)
		} else {
			index[o.Queue] = len(kept)
			kept = append(kept, o)
		}
	}
	return kept
}

func (c *Client) Seek(ctx context.Context, id backend.ConsumerID, to backend.Position) error {
	_, err := invokeFor(ctx, c, id, call[wire.SeekRequest, wire.Nothing]{
		method: wire.BrokerClient.SeekTo, request: &wire.SeekRequest{Consumer: uint64(id), To: wire.To[wire.Position](to)}, effect: final,
	})
	return err
}

func (c *Client) Assignment(ctx context.Context, id backend.ConsumerID) ([]mqtype.AssignedQueue, error) {
	return plain[[]mqtype.AssignedQueue](invokeFor(ctx, c, id, call[wire.Consumer, wire.Assignment]{method: wire.BrokerClient.GetAssignment, request: &wire.Consumer{Id: uint64(id)}}))
}
