package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// withdraw cancels a call that the server may have, and returns its answer if that comes soon.
func (k *call[Req, Res]) withdraw(reason error) (*Res, error) {
	type answer struct {
		res *Res
		err error
	}
	c, answers, gone := k.client, make(chan answer), make(chan struct{})
	defer close(gone)
	unknown := fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, reason)
	if k.effect == watches {
		unknown = reason
	}
	started := c.spawn(func() {
		res, err := k.cancel()
		c.release(k.id)
		select {
		case answers <- answer{res, err}:
		case <-gone:
			if err == nil && k.late != nil {
				k.late(res)
			}
		}
	})
	if !started {
		return nil, unknown
	}
	select {
	case a := <-answers:
		switch {
		case errors.Is(a.err, errs.ErrOutcomeUnknown), errors.Is(a.err, wire.ErrSessionLost):
			return nil, wire.Interrupted(a.err, unknown)
		case errors.Is(a.err, context.Canceled):
			return nil, wire.Interrupted(a.err, reason)
		}
		return a.res, a.err
	case <-time.After(outcomeWait):
		return nil, unknown
	}
}

// cancel asks for the call's end until the session has answered or is gone.
func (k *call[Req, Res]) cancel() (*Res, error) {
	c := k.client
	for failures := 0; ; failures++ {
		l := c.awaitLink(c.life, c.life, time.Time{})
		if l == nil || l.session != k.session {
			return nil, wire.ErrSessionLost
		}
		res, err := k.attempt(c.requesting, l, new(Req), true)
		if answer := wire.PlainError(err); err == nil || answer != nil && !errors.Is(answer, wire.ErrPending) {
			return res, answer
		}
		sleep(c.requesting, c.requesting, backoff(failures))
	}
}
