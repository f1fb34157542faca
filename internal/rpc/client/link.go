package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// link is a session at a server that has answered the last Hello.
type link struct {
	server                    wire.BrokerClient
	url                       string
	session                   string
	up                        context.Context // its end aborts the link's requests
	drop                      context.CancelFunc
	pulse                     time.Duration
	revision                  uint32 // of the server's schema
	sendStreams, otherStreams streamPool
	watcher                   watcher
	shards                    int
	lost                      atomic.Pointer[time.Time] // see lostAt
}

// lostAt returns when a link that is down was first found to be.
func (l *link) lostAt() time.Time {
	l.lost.CompareAndSwap(nil, new(time.Now()))
	return *l.lost.Load()
}

// awaitLink returns a link that is up, or nil once one of the contexts has ended or the deadline, if any, has come.
func (c *Client) awaitLink(ctx, life context.Context, deadline time.Time) *link {
	var timeout <-chan time.Time
	if !deadline.IsZero() {
		wait := time.Until(deadline)
		if lost := c.link.Load().lost.Load(); lost != nil { // A new client's first Hello has its time, whatever RetryFor is.
			wait = max(wait, time.Until(*lost))
		}
		timeout = time.After(wait)
	}
	for {
		c.mu.Lock()
		l, linked := c.link.Load(), c.linked
		c.mu.Unlock()
		if l.up.Err() == nil {
			return l
		}
		select {
		case <-linked:
			continue
		case <-ctx.Done():
		case <-life.Done():
		case <-timeout:
		}
		return nil
	}
}

// unreachable describes the want of a broker. Last is the failure of a call's own request, or nil.
func (c *Client) unreachable(last error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return fmt.Errorf("%w: %w", errNoAnswer, c.cause)
	} else if last != nil {
		return fmt.Errorf("%w: %s", errNoAnswer, last.Error())
	}
	return errNoAnswer
}

var errNoAnswer = errors.New("the broker does not answer")

func withHeaders(ctx context.Context, session, call string, cancel bool) context.Context {
	ctx, _ = withCallInfo(ctx, session, call, cancel)
	return ctx
}

// withCallInfo is withHeaders for a caller that reads the response's headers.
func withCallInfo(ctx context.Context, session, call string, cancel bool) (context.Context, connect.CallInfo) {
	ctx, info := connect.NewClientContext(ctx)
	header := info.RequestHeader()
	header[wire.SessionHeader] = []string{session}
	if call != "" {
		header[wire.CallHeader] = []string{call}
	}
	if cancel {
		header[wire.CancelHeader] = []string{"1"}
	}
	return ctx, info
}

// backoff returns the pause after so many failures in a row: none at first, and up to a quarter of a second.
func backoff(failures int) time.Duration {
	if failures == 0 {
		return 0
	}
	d := 4 * time.Millisecond << min(failures, 5)
	return d + rand.N(d)
}

func sleep(ctx, life context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-life.Done():
	}
}
