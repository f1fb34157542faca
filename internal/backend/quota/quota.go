// Package quota is the memory budget that all servers of a broker share.
//
// A call has an account, which travels in its context. The server charges it for the request as that arrives, and the
// engine for the answer before any message leaves it. A call that finds no room waits.
//
// Requests, answers and sends that wait for room in a topic each have a pool of their own. A call may wait for an
// answer while it holds a request, but never the other way round, and a send that waits for consumers holds nothing
// that they need. The first bytes of each request and answer are free, so acks and heartbeats never wait.
package quota

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pocketmq/mq/internal/errs"
)

// freeBytes is how much of the cost of each request, and of each answer, is not counted.
const freeBytes = 128 << 10

// ErrBusy ends the wait of a request that has had no room for as long as its protocol allows.
var ErrBusy = fmt.Errorf("%w: the server has no memory for a request of this size now; try again", errs.ErrUnavailable)

// errNoMemoryToWait refuses a send that would be one too many to wait. A dialled broker makes it again.
var errNoMemoryToWait = fmt.Errorf("the topic is %w, and the server has no memory for another send: %w", errs.ErrFull, errs.ErrWouldWait)

// IsNoMemoryToWait reports whether a send has stored nothing, and only because the server had no memory in which to let it wait.
func IsNoMemoryToWait(err error) bool {
	return errors.Is(err, errs.ErrFull) && errors.Is(err, errs.ErrWouldWait) && !errors.Is(err, errs.ErrOutcomeUnknown)
}

// Budget limits the memory of all calls together. One request, one answer and one waiting send at a time may exceed
// it, so that every legal call can be served.
type Budget struct{ requests, answers, waiting pool }

// New returns a budget of so many bytes.
func New(bytes int64) *Budget {
	return &Budget{requests: pool{limit: bytes / 3}, answers: pool{limit: bytes / 3}, waiting: pool{limit: bytes / 4}}
}

// Account is what one call has of a budget. One goroutine at a time may use it.
type Account struct {
	request, answer, waiting share
	requestCost              int64
	arrived                  int64         // the request's share once it has been read
	waited                   time.Duration // by the request
	maxAnswerWait            time.Duration
	// weight is how many bytes of memory a byte of the answer takes until it has been written.
	weight int64
	// limit and wanted are the size limit and the cost of an answer that has found no room, or zero.
	limit  int
	wanted int64
}

// Open returns an empty account, whose answer takes weight bytes of memory for each of its own.
func (b *Budget) Open(weight int) *Account {
	return &Account{request: share{pool: &b.requests}, answer: share{pool: &b.answers}, waiting: share{pool: &b.waiting}, weight: int64(weight)}
}

// Release empties the account, which can then be used again.
func (a *Account) Release() {
	a.ReleaseRequest()
	a.answer.shrink(0)
	a.limit, a.wanted = 0, 0
}

// Move returns a new account with the request that this one has been charged for, and leaves this one empty.
func (a *Account) Move() *Account {
	moved := &Account{request: a.request, answer: share{pool: a.answer.pool}, waiting: share{pool: a.waiting.pool}, requestCost: a.requestCost, weight: a.weight}
	a.request, a.requestCost = share{pool: a.request.pool}, 0
	return moved
}

type accountKey struct{}

// With returns a context that carries an account.
func With(ctx context.Context, a *Account) context.Context {
	return context.WithValue(ctx, accountKey{}, a)
}

// From returns the account of a call, or nil if it does not come from a server. Limit, Admit and Park take nil as
// having no limits.
func From(ctx context.Context) *Account {
	a, _ := ctx.Value(accountKey{}).(*Account)
	return a
}

// Expect says what the rest of the request is likely to cost, and what part of that is known to be on its way from the
// client. That takes nothing yet.
func (a *Account) Expect(cost, arriving int64) {
	a.request.claim = a.requestCost + cost - freeBytes
	a.arrived = a.requestCost + arriving - freeBytes
}

// Charge adds to the cost of the request, and waits until there is room for it. If maxWait is positive, it returns
// ErrBusy once the request has waited for that long in all.
func (a *Account) Charge(ctx context.Context, cost int64, maxWait time.Duration) error {
	a.requestCost += cost
	want := a.requestCost - freeBytes
	if a.request.tryGrow(want) {
		return nil
	}
	var timeout <-chan time.Time
	if maxWait > 0 {
		timeout = time.After(maxWait - a.waited)
	}
	// It waits for all that is on its way. With only the next piece, all waiting requests would be let in at once.
	began := time.Now()
	err := a.request.grow(ctx, max(want, min(a.arrived, a.request.pool.limit/2)), timeout)
	a.waited += time.Since(began)
	return err
}

// Meter returns a reader that charges weight for each byte that it has read. Bytes that find no room are lost.
func (a *Account) Meter(ctx context.Context, r io.Reader, weight int64, maxWait time.Duration) io.Reader {
	return &meter{ctx, a, r, weight, maxWait}
}

type meter struct {
	ctx     context.Context
	account *Account
	from    io.Reader
	weight  int64
	maxWait time.Duration
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.from.Read(p[:min(len(p), freeBytes)])
	if err := m.account.Charge(m.ctx, int64(n)*m.weight, m.maxWait); err != nil {
		return 0, err
	}
	return n, err
}

// HoldsRequest reports whether the request is large enough to count.
func (a *Account) HoldsRequest() bool { return a.requestCost > freeBytes }

// ReleaseRequest gives back what the request has taken.
func (a *Account) ReleaseRequest() {
	a.request.shrink(0)
	a.waiting.shrink(0)
	a.request.claim, a.requestCost, a.arrived, a.waited = 0, 0, 0, 0
}

// Park is for a send that is about to wait for room in a topic, which may take for ever. It moves the request out of
// the way of others, or returns an error for which IsNoMemoryToWait is true.
func (a *Account) Park() error {
	if a == nil {
		return nil
	}
	if !a.waiting.tryGrow(a.request.size() / 2) { // Only the decoded messages are left.
		return errNoMemoryToWait
	}
	a.request.shrink(0)
	return nil
}
