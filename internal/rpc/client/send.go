package client

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Small sends share requests. One is under way at a time, and those that come meanwhile go together in the next,
// as one batch. If that is refused, or would have to wait for room, nothing has been stored and each goes alone.
const (
	maxSharedBytes = 128 << 10 // the largest send that shares
	maxBatchBytes  = 1 << 20   // the size at which a shared request is full
	maxPackedBytes = 8 << 10   // the mean size up to which the messages of a request of their own are packed
	// messageBytes is what a message counts beyond its content.
	messageBytes = 64
)

type outbox struct {
	sending sync.Mutex
	busy    bool
	queue   []*queuedSend
}

// queuedSend is a send that waits for a shared request. Its messages are its caller's, and are read only while it is queued.
type queuedSend struct {
	messages []backend.Outgoing
	size     int
	done     chan struct{}
	results  []backend.Sent
	err      error
}

var errSendAlone = errors.New("the send has to go alone")

func (c *Client) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) (err error) {
	p := &queuedSend{messages: messages}
	for i := range messages {
		p.size += len(messages[i].Topic) + len(messages[i].Head) + len(messages[i].Body) + messageBytes
	}
	var sent []backend.Sent
	switch {
	case len(messages) > 0 && messages[0].Origin != nil: // it is being passed on
		sent, err = c.sendAlone(ctx, p, messages[0].Origin, messages[0].Origin.NoWait)
	case p.size > maxSharedBytes:
		sent, err = c.finishAlone(ctx, p, errSendAlone)
	default:
		sent, err = c.share(ctx, p)
		if err != nil {
			sent, err = c.finishAlone(ctx, p, err)
		}
	}
	copy(results, sent)
	return err
}

// finishAlone goes on with a send that has come as far as err says.
func (c *Client) finishAlone(ctx context.Context, p *queuedSend, err error) (sent []backend.Sent, _ error) {
	if errors.Is(err, errSendAlone) {
		sent, err = c.sendAlone(ctx, p, nil, true)
	}
	if errors.Is(err, errs.ErrWouldWait) && !errors.Is(err, errs.ErrOutcomeUnknown) {
		return c.sendAlone(ctx, p, nil, false)
	}
	return sent, err
}

// sendAlone makes a request for one send. Large bodies are not packed, since that would only copy them.
func (c *Client) sendAlone(ctx context.Context, p *queuedSend, origin *backend.Origin, noWait bool) ([]backend.Sent, error) {
	req := &wire.SendRequest{}
	if p.size > maxPackedBytes*len(p.messages) {
		req.Messages = wire.Each(p.messages, wire.MessageOf)
	} else {
		req = packed(wire.AppendMessages(make([]byte, 0, p.size), p.messages))
	}
	if err := wire.CheckSize(req); err != nil {
		return nil, err
	}
	return c.send(ctx, req, len(p.messages), origin, noWait)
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
		method: wire.BrokerClient.Send, request: req, effect: repeatable, waits: !noWait, streams: noWait && mayStream,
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

// share puts a send into the next request, or returns errSendAlone.
func (c *Client) share(ctx context.Context, p *queuedSend) ([]backend.Sent, error) {
	l := c.link.Load()
	if ctx.Err() != nil || l.up.Err() != nil {
		return nil, errSendAlone
	}
	c.sending.Lock()
	if !c.busy {
		c.busy = true
		c.sending.Unlock()
		defer c.handOff()
		return c.sendAlone(ctx, p, nil, true)
	}
	p.done = make(chan struct{})
	c.queue = append(c.queue, p)
	c.sending.Unlock()

	for down := l.up.Done(); ; down = nil {
		select {
		case <-p.done:
			return p.results, p.err
		case <-down:
		case <-ctx.Done():
		}
		if c.unqueue(p) {
			return nil, errSendAlone
		} else if ctx.Err() != nil {
			return p.awaitLateAnswer(ctx)
		}
	}
}

// awaitLateAnswer returns the answer for a send whose sender has given up, if that comes soon.
func (p *queuedSend) awaitLateAnswer(ctx context.Context) ([]backend.Sent, error) {
	select {
	case <-p.done:
		return p.results, explainEnd(ctx, p.err)
	case <-time.After(outcomeWait):
		return nil, fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, ctx.Err())
	}
}

func (c *Client) unqueue(p *queuedSend) bool {
	c.sending.Lock()
	defer c.sending.Unlock()
	i := slices.Index(c.queue, p)
	if i >= 0 {
		c.queue = slices.Delete(c.queue, i, i+1)
	}
	return i >= 0
}

// handOff leaves the sends that have come during a caller's own request to a goroutine.
func (c *Client) handOff() {
	c.sending.Lock()
	c.busy = len(c.queue) > 0
	more := c.busy
	c.sending.Unlock()
	if !more {
		return
	}
	if started := c.spawn(c.drain); !started {
		c.drain()
	}
}

func (c *Client) drain() {
	var batch []*queuedSend
	var messages []byte
	for expected := 0; ; {
		c.awaitSenders(expected)
		batch, messages = c.takeBatch(batch[:0], messages[:0])
		if len(batch) == 0 {
			return
		}
		n := 0
		for _, p := range batch {
			n += len(p.messages)
		}
		results, err := c.send(context.Background(), packed(messages), n, nil, true)
		if err != nil && len(batch) > 1 && !errors.Is(err, errs.ErrOutcomeUnknown) && !errors.Is(err, errNoAnswer) {
			err = errSendAlone
		}
		expected = c.queued() + len(batch)
		for _, p := range batch {
			p.err = err
			if err == nil {
				p.results, results = results[:len(p.messages)], results[len(p.messages):]
			}
			close(p.done)
		}
	}
}

// awaitSenders gives those who have just been answered a moment to send again.
func (c *Client) awaitSenders(expected int) {
	const maxYields, maxTime = 100, 50 * time.Microsecond
	began := time.Now()
	for i := 0; i == 0 || i < maxYields && c.queued() < expected && time.Since(began) < maxTime; i++ {
		runtime.Gosched()
	}
}

func (c *Client) queued() int {
	c.sending.Lock()
	defer c.sending.Unlock()
	return len(c.queue)
}

// takeBatch appends the sends for one request to batch, and packs their messages, since the request may outlive their calls.
// If there are none, the outbox is free.
func (c *Client) takeBatch(batch []*queuedSend, messages []byte) ([]*queuedSend, []byte) {
	c.sending.Lock()
	defer c.sending.Unlock()
	n := 0
	for size := 0; n < len(c.queue) && size < maxBatchBytes; n++ {
		size += c.queue[n].size
		messages = wire.AppendMessages(messages, c.queue[n].messages)
	}
	batch = append(batch, c.queue[:n]...)
	c.queue = slices.Delete(c.queue, 0, n)
	c.busy = n > 0
	return batch, messages
}
