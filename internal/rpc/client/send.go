package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

const (
	// maxPackedBytes is the mean size up to which the messages of a request of their own are packed.
	maxPackedBytes = 8 << 10
	// messageBytes is what a message counts beyond its content.
	messageBytes = 64
)

func (c *Client) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) (err error) {
	size := 0
	for i := range messages {
		size += len(messages[i].Topic) + len(messages[i].Head) + len(messages[i].Body) + messageBytes
	}
	var sent []backend.Sent
	switch {
	case len(messages) > 0 && messages[0].Origin != nil: // it is being passed on
		sent, err = c.sendAlone(ctx, messages, size, messages[0].Origin, messages[0].Origin.NoWait)
	case size > maxSharedBytes:
		sent, err = c.finishAlone(ctx, messages, size, errSendAlone)
	default:
		sent, err = c.share(ctx, messages, size)
		if err != nil {
			sent, err = c.finishAlone(ctx, messages, size, err)
		}
	}
	copy(results, sent)
	return err
}

// finishAlone goes on with a send that has come as far as err says.
func (c *Client) finishAlone(ctx context.Context, messages []backend.Outgoing, size int, err error) (sent []backend.Sent, _ error) {
	if errors.Is(err, errSendAlone) {
		sent, err = c.sendAlone(ctx, messages, size, nil, true)
	}
	if errors.Is(err, errs.ErrWouldWait) && !errors.Is(err, errs.ErrOutcomeUnknown) {
		return c.sendAlone(ctx, messages, size, nil, false)
	}
	return sent, err
}

// sendAlone makes a request for one send. Large bodies are not packed, since that would only copy them.
func (c *Client) sendAlone(ctx context.Context, messages []backend.Outgoing, size int, origin *backend.Origin, noWait bool) ([]backend.Sent, error) {
	req := &wire.SendRequest{}
	if size > maxPackedBytes*len(messages) {
		req.Messages = wire.Each(messages, wire.MessageOf)
	} else {
		req = packed(wire.AppendMessages(make([]byte, 0, size), messages))
	}
	if err := wire.CheckSize(req); err != nil {
		return nil, err
	}
	return c.send(ctx, req, len(messages), origin, noWait)
}

func packed(messages []byte) *wire.SendRequest {
	return &wire.SendRequest{Packed: &wire.Packed{Pieces: [][]byte{messages}}}
}

// send returns the results of n messages, once a call has not been turned away for want of memory to wait in.
func (c *Client) send(ctx context.Context, req *wire.SendRequest, n int, origin *backend.Origin, noWait bool) ([]backend.Sent, error) {
	res, err := retryWhileNoMemory(ctx, c, func() (*wire.SendResults, error) { return c.sendOnce(ctx, req, origin, noWait, n > 0) })
	results := res.Plain(n)
	if err == nil && len(results) != n {
		return nil, fmt.Errorf("%w: the server has given %d results for %d messages", errs.ErrOutcomeUnknown, len(results), n)
	}
	return results, err
}

// retryWhileNoMemory repeats a call that has to wait for room in a topic, and for which the server has no memory meanwhile.
// The pauses grow to some seconds, since each try carries the messages again.
func retryWhileNoMemory[Res any](ctx context.Context, c *Client, call func() (Res, error)) (Res, error) {
	for failures := 1; ; failures++ {
		res, err := call()
		if !quota.IsNoMemoryToWait(err) {
			return res, err
		}
		sleep(ctx, c.life, 16*backoff(failures))
	}
}

// sendOnce makes one call. Without an origin, the call's own slot is that.
func (c *Client) sendOnce(ctx context.Context, req *wire.SendRequest, origin *backend.Origin, noWait, mayStream bool) (*wire.SendResults, error) {
	k := &call[wire.SendRequest, wire.SendResults]{
		method: wire.BrokerClient.Send, request: req, effect: repeatable, waits: !noWait, streams: noWait && mayStream, insists: true,
		prepare: func(id wire.Call) error {
			if origin == nil {
				origin = new(c.originOf(id, noWait))
			}
			req.Origin = wire.OriginOf(*origin)
			return nil
		},
	}
	return k.do(ctx, c)
}

func (c *Client) originOf(id wire.Call, noWait bool) backend.Origin {
	return backend.Origin{Sender: backend.Sender{Client: c.id, Slot: id.Slot}, Seq: id.Seq, NoWait: noWait}
}
