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
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Small sends share requests. One is under way at a time, and those that come meanwhile go together in the next,
// as one batch. If that is refused, or would have to wait for room, nothing has been stored and each goes alone.
const (
	maxSharedBytes = 128 << 10 // the largest send that shares
	maxBatchBytes  = 1 << 20   // the size at which a shared request is full
)

type outbox struct {
	sending    sync.Mutex
	busy       bool
	queue      []*queuedSend
	spareSends sync.Pool
}

// queuedSend is a send that waits for a shared request. Its messages are its caller's, and are read only while it is queued.
type queuedSend struct {
	messages []backend.Outgoing
	size     int
	patience time.Duration
	request  *sharedRequest // set when it leaves the queue for one
	done     chan struct{}  // yields once that has been answered
	results  []backend.Sent
	err      error
}

func (o *outbox) newSend(messages []backend.Outgoing, size int) *queuedSend {
	p, ok := o.spareSends.Get().(*queuedSend)
	if !ok {
		p = &queuedSend{done: make(chan struct{}, 1)}
	}
	p.messages, p.size = messages, size
	return p
}

func (o *outbox) recycleSend(p *queuedSend) {
	*p = queuedSend{done: p.done}
	o.spareSends.Put(p)
}

// sharedRequest is the sends of one request. It is used again for the next.
type sharedRequest struct {
	sends    []*queuedSend
	packed   []byte // their messages, since the request may outlive their calls
	count    int
	patience time.Duration // that of any of its sends
	callers  sync.WaitGroup
}

var errSendAlone = errors.New("the send has to go alone")

// share puts a send into the next request, or returns errSendAlone.
func (c *Client) share(ctx context.Context, messages []backend.Outgoing, size int) ([]backend.Sent, error) {
	l := c.link.Load()
	if ctx.Err() != nil || l.up.Err() != nil {
		return nil, errSendAlone
	}
	p := c.newSend(messages, size)
	p.patience = backend.Patience(ctx)
	if queued := c.enqueue(p); !queued {
		c.recycleSend(p)
		defer c.handOff()
		return c.sendAlone(ctx, messages, size, nil, true)
	}
	for down := l.up.Done(); ; down = nil {
		select {
		case <-p.done:
			defer c.recycleSend(p)
			p.request.callers.Done()
			return p.results, p.err
		case <-down:
		case <-ctx.Done():
		}
		if c.unqueue(p) {
			return nil, errSendAlone
		} else if ctx.Err() != nil {
			p.request.callers.Done()
			return p.awaitLateAnswer(ctx)
		}
	}
}

// enqueue reports false if no request is under way. The caller then makes one, and owes a handOff.
func (o *outbox) enqueue(p *queuedSend) bool {
	o.sending.Lock()
	defer o.sending.Unlock()
	if !o.busy {
		o.busy = true
		return false
	}
	o.queue = append(o.queue, p)
	return true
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

func (o *outbox) unqueue(p *queuedSend) bool {
	o.sending.Lock()
	defer o.sending.Unlock()
	i := slices.Index(o.queue, p)
	if i >= 0 {
		o.queue = slices.Delete(o.queue, i, i+1)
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
	var r sharedRequest
	for c.take(&r) {
		c.awaitSenders(c.sendShared(&r))
	}
}

// sendShared returns once the callers have their answers, and says how many sends there will be if all of them send again.
func (c *Client) sendShared(r *sharedRequest) (expected int) {
	ctx := context.Background()
	if r.patience > 0 {
		ctx = backend.WithPatience(ctx, r.patience)
	}
	results, err := c.send(ctx, packed(r.packed), r.count, nil, true)
	if err != nil && len(r.sends) > 1 && !errors.Is(err, errs.ErrOutcomeUnknown) && (r.patience > 0 || !errors.Is(err, errNoAnswer)) {
		err = errSendAlone
	}
	expected = c.queued() + len(r.sends)
	for _, p := range r.sends {
		p.err = err
		if err == nil {
			p.results, results = results[:len(p.messages)], results[len(p.messages):]
		}
		p.done <- struct{}{}
	}
	r.callers.Wait()
	r.sends, r.packed, r.count, r.patience = slices.Delete(r.sends, 0, len(r.sends)), r.packed[:0], 0, 0
	return expected
}

// awaitSenders gives those who have just been answered a moment to send again. Without that, they would split into groups
// that take turns, and each would pay for a commit.
func (o *outbox) awaitSenders(expected int) {
	const maxYields, maxTime = 100, 50 * time.Microsecond
	began := time.Now()
	for i := 0; i < maxYields && o.queued() < expected && time.Since(began) < maxTime; i++ {
		runtime.Gosched()
	}
}

func (o *outbox) queued() int {
	o.sending.Lock()
	defer o.sending.Unlock()
	return len(o.queue)
}

// take fills an empty request. If it reports that there are no sends, the outbox is free.
func (o *outbox) take(r *sharedRequest) bool {
	o.sending.Lock()
	defer o.sending.Unlock()
	for size := 0; len(r.sends) < len(o.queue) && size < maxBatchBytes; {
		p := o.queue[len(r.sends)]
		size += p.size
		p.request = r
		r.sends = append(r.sends, p)
		r.packed = wire.AppendMessages(r.packed, p.messages)
		r.count += len(p.messages)
		r.patience = max(r.patience, p.patience)
	}
	r.callers.Add(len(r.sends))
	o.queue = slices.Delete(o.queue, 0, len(r.sends))
	o.busy = len(r.sends) > 0
	return o.busy
}
