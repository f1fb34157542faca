package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Within a session a call runs once, however often it is asked for, so a lost connection costs nothing. What
// may follow the loss of the session depends on the call's effect.
type effect int

const (
	reads      effect = iota
	watches           // it changes nothing, but may wait for longer than a request
	repeatable        // it is made again, and if that fails its outcome is unknown
	final             // its outcome is unknown
)

type method[Req, Res any] = func(wire.BrokerClient, context.Context, *Req) (*Res, error)

// call is one call of the backend, which may take many requests.
type call[Req, Res any] struct {
	method  method[Req, Res]
	request *Req
	effect  effect
	// waits is set if the call may wait for something other than the disk. Closing then cuts it short.
	waits bool
	// linger is how long closing leaves such a call alone first, since one cut short at the disk has no known outcome.
	linger time.Duration
	// endless is set if it waits for as long as it takes, and so also for the broker to come back.
	endless bool
	// insists is set if it disregards its context's patience once it may have arrived.
	insists bool
	// consumer, if set, is opened first in each session, and ends the call when it is closed.
	consumer *consumer
	// prepare, if set, runs before the request is first made in a session.
	prepare func(wire.Call) error
	// streams is set if the first attempt may be made on a stream.
	streams bool
	// pending, if set, runs whenever the server says that it has been at the call for a pulse.
	pending func()
	// late, if set, undoes an answer that came after the caller had gone.
	late func(*Res)

	client       *Client
	life         context.Context
	id           wire.Call
	session      string    // in which it was last prepared
	reached      bool      // that session may have it
	known        bool      // that session has it
	kept         bool      // the server is keeping a large answer
	counted      bool      // among the client's pending calls
	maybeApplied bool      // it may have taken effect in an earlier one
	contact      time.Time // of the last request that may have set it going, on the wall clock
	retries
}

// retries is a run of failed requests.
type retries struct {
	failures int
	last     error
	deadline time.Time
}

var errLinkChanged = errors.New("the link has changed")

// do makes the call. Its error tells the outcome, as a backend's must.
func (k *call[Req, Res]) do(ctx context.Context, c *Client) (res *Res, err error) {
	k.client, k.life = c, c.life
	if k.consumer != nil {
		k.life = k.consumer.life
	}
	if k.effect == reads {
		res, _, err = k.exchange(ctx)
		return res, explainEnd(ctx, k.unanswered(err))
	}
	k.id, err = c.enter()
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	defer c.callers.Done()
	res, answered, err := k.exchange(ctx)
	if !answered && k.reached {
		res, err = k.withdraw(err)
	} else {
		c.release(k.id)
	}
	if k.kept {
		c.checkConnection() // The Hello tells the server that it may forget the answer.
	}
	if err != nil && k.maybeApplied && !errors.Is(err, errs.ErrOutcomeUnknown) {
		err = fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, err)
	}
	return res, explainEnd(ctx, k.unanswered(err))
}

// explainEnd adds the context's error to that of a call which has been cut short, if the context has ended.
func explainEnd(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	if errors.Is(err, errs.ErrOutcomeUnknown) || errors.Is(err, errs.ErrUnavailable) || errors.Is(err, context.Canceled) {
		return wire.Interrupted(err, ctx.Err())
	}
	return err
}

// unanswered marks the error of a call that has had no effect for want of a broker.
func (k *call[Req, Res]) unanswered(err error) error {
	if errors.Is(err, errNoAnswer) && !errors.Is(err, errs.ErrOutcomeUnknown) && !errors.Is(err, errs.ErrUnavailable) {
		return fmt.Errorf("%w: %w", errs.ErrUnavailable, err)
	}
	return err
}

// exchange makes requests until the broker has answered or there is a reason to stop, which it then returns.
func (k *call[Req, Res]) exchange(ctx context.Context) (res *Res, answered bool, err error) {
	defer func() {
		if k.counted {
			k.client.pending.Add(-1)
		}
	}()
	for {
		l, err := k.link(ctx)
		if err == nil && l.session != k.session {
			err = k.moveTo(ctx, l)
		}
		if errors.Is(err, errLinkChanged) {
			continue
		} else if err != nil {
			return nil, false, err
		}

		request := k.request
		if k.known {
			request = new(Req)
		}
		k.contact = time.Now().Round(0)
		res, err = k.attempt(ctx, l, request, false)
		answer := wire.PlainError(err)
		switch {
		case err == nil:
			return res, true, nil
		case errors.Is(err, errAskAgain):
			k.reached, k.known = true, true
			k.retries = retries{}
		case errors.Is(answer, wire.ErrSessionLost):
			k.reached = k.reached || errors.Is(answer, errs.ErrOutcomeUnknown) || errors.Is(answer, wire.ErrPending) || wire.CountOf(answer) > 0
			l.drop()
			k.failed(ctx, answer)
		case errors.Is(answer, wire.ErrPending):
			k.awaitPending(ctx, l)
		case answer != nil:
			return nil, true, answer
		case errors.Is(err, errors.ErrUnsupported):
			return nil, true, err
		case isBusy(err): // The server is there, and has let the request wait for a while.
			k.retries = retries{}
		case tooLarge(err):
			return nil, false, fmt.Errorf("%w: the server, or a proxy before it, refuses a request of this size (%s)", errs.ErrTooLarge, err.Error())
		default:
			op, _ := errors.AsType[*net.OpError](err)
			k.reached = k.reached || op == nil || op.Op != "dial"
			k.failed(ctx, err)
		}
	}
}

// awaitPending returns when a call that the server is still at should be asked for again.
func (k *call[Req, Res]) awaitPending(ctx context.Context, l *link) {
	k.reached, k.known = true, true
	k.retries = retries{}
	if k.pending != nil {
		k.pending()
	}
	if !k.counted {
		k.counted = true
		k.client.pending.Add(1)
	}
	if k.client.pending.Load() > maxPolling {
		if running := k.client.awaitEnd(ctx, k.life, l, k.id); running.After(k.contact) {
			k.contact = running
		}
	}
}

// link returns the link for the next request, or why none is to be made.
func (k *call[Req, Res]) link(ctx context.Context) (*link, error) {
	l := k.client.link.Load()
	if l.up.Err() != nil {
		k.setDeadline()
		deadline := k.deadline
		if patience := backend.Patience(ctx); patience > 0 && (!k.insists || !k.reached && !k.maybeApplied) {
			deadline = l.lostAt().Add(min(patience, k.client.cfg.RetryFor))
		}
		l = k.client.awaitLink(ctx, k.life, deadline)
	}
	switch {
	case ctx.Err() != nil && l == nil:
		return nil, fmt.Errorf("%w: %w", k.client.unreachable(k.last), ctx.Err())
	case ctx.Err() != nil || k.life.Err() != nil:
		return nil, cmp.Or(ctx.Err(), context.Cause(k.life))
	case l == nil || k.failures > 0 && !k.endless && !time.Now().Before(k.deadline):
		return nil, k.client.unreachable(k.last)
	}
	return l, nil
}

func (k *call[Req, Res]) setDeadline() {
	if k.deadline.IsZero() && !k.endless {
		k.deadline = time.Now().Add(k.client.cfg.RetryFor)
	}
}

func (k *call[Req, Res]) failed(ctx context.Context, err error) {
	if ctx.Err() == nil && k.life.Err() == nil {
		k.setDeadline()
		k.client.checkConnection()
		sleep(ctx, k.life, backoff(k.failures))
		k.last = err
		k.failures++
	}
}

// moveTo readies the call for a session in which it has not been made.
func (k *call[Req, Res]) moveTo(ctx context.Context, l *link) error {
	k.maybeApplied = k.maybeApplied || k.reached && k.effect > watches
	k.reached, k.known = false, false
	if k.maybeApplied && (k.effect == final || !k.endless && time.Since(k.contact) > backend.OriginMemory/2) {
		return errors.New("the session ended before the broker had answered")
	}
	if err := wire.Adapt(k.request, l.revision); err != nil {
		return err
	}
	if err := k.client.awaitOccupied(ctx, k.life, l); err != nil {
		return err
	}
	if k.consumer != nil {
		if err := k.consumer.openIn(ctx, l, k.endless); err != nil {
			return err
		}
	}
	k.session = l.session
	if k.prepare != nil {
		return k.prepare(k.id)
	}
	return nil
}

// attempt makes one request.
func (k *call[Req, Res]) attempt(ctx context.Context, l *link, request *Req, cancel bool) (*Res, error) {
	if k.streams && !k.reached {
		if res, ok, err := k.attemptOnStream(ctx, l, request); ok {
			return res, err
		}
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	defer context.AfterFunc(l.up, abort)()
	if (k.waits || k.effect == reads) && !cancel {
		defer context.AfterFunc(k.life, func() {
			sleep(ctx, ctx, k.linger)
			abort()
		})()
	}
	id := ""
	if k.effect != reads {
		id = k.id.String()
	}
	calling, info := withCallInfo(ctx, l.session, id, cancel)
	res, err := k.method(l.server, calling, request)
	if err == nil && !cancel {
		k.kept = len(info.ResponseHeader()[wire.KeptHeader]) > 0
	}
	if err != nil && connect.CodeOf(err) == connect.CodeUnimplemented {
		err = cmp.Or(wire.CheckProcedure(info.Spec().Procedure, l.revision), err)
	}
	return res, err
}

// invoke makes a call that needs nothing special. Any change counts as a revocation, which is safe, but slows consumers
// if it is frequent.
func invoke[Req, Res any](ctx context.Context, c *Client, e effect, m method[Req, Res], request *Req) (*Res, error) {
	if e != reads {
		defer c.changes.Add(1)
	}
	return (&call[Req, Res]{method: m, request: request, effect: e}).do(ctx, c)
}

// invokeOften is invokeOnly for a producer's call, which takes no lease back.
func invokeOften[Req any](ctx context.Context, c *Client, m method[Req, wire.Nothing], request *Req) error {
	_, err := (&call[Req, wire.Nothing]{method: m, request: request, effect: repeatable}).do(ctx, c)
	return err
}

// Revocations knows only of this client's own calls.
func (c *Client) Revocations() uint64 { return c.changes.Load() }

// invokeOnly is invoke for a call without a result.
func invokeOnly[Req any](ctx context.Context, c *Client, e effect, m method[Req, wire.Nothing], request *Req) error {
	_, err := invoke(ctx, c, e, m, request)
	return err
}

// plain converts the result of a call.
func plain[Plain any](res proto.Message, err error) (Plain, error) { return wire.From[Plain](res), err }

// counted converts a count, which a call that has failed has in its error.
func counted[N int | int64](res *wire.Count, err error) (N, error) {
	return N(res.GetCount()) + N(wire.CountOf(err)), err
}
