package quota

import (
	"context"
	"errors"
	"math"
	"time"
)

const (
	// messageBytes is what a message in an answer counts beyond its payload.
	messageBytes = 256
	// leastLimit keeps an answer of small messages within freeBytes, whatever its weight.
	leastLimit = 8 << 10
)

// ErrNoRoom says that an answer has not been made for want of memory. A backend from Wrap waits, and tries again.
var ErrNoRoom = errors.New("the server has no memory for the answer")

// Limit returns the number of messages, and the size of their payloads, at which an answer should stop. They are
// smaller while memory is short, so that a consumer of small messages never waits.
func (a *Account) Limit() (count, size int) {
	if a == nil {
		return math.MaxInt, math.MaxInt
	}
	size = a.limit
	if size == 0 {
		p := a.answer.pool
		size = max(int(min(p.available(), p.limit/2)/2/a.weight), leastLimit)
	}
	return size / messageBytes, size
}

func (a *Account) cost(count, size int) int64 {
	return int64(size+count*messageBytes)*a.weight - freeBytes
}

// Admit sets the answer's share to that of so many messages of a total size, and never waits. If it returns ErrNoRoom,
// the share is as it was.
func (a *Account) Admit(count, size int) error {
	if a == nil {
		return nil
	}
	cost := a.cost(count, size)
	if !a.answer.tryGrow(cost) {
		a.wanted = cost
		return ErrNoRoom
	}
	a.answer.shrink(cost)
	return nil
}

// Await is Admit that waits for room.
func (a *Account) Await(ctx context.Context, count, size int) error {
	if a.Admit(count, size) == nil {
		return nil
	}
	return a.awaitWanted(ctx)
}

// LimitAnswerWait makes a wait for room for the answer end in ErrBusy after a time, or with zero never. It is for a
// call that can be made again.
func (a *Account) LimitAnswerWait(d time.Duration) { a.maxAnswerWait = d }

// awaitWanted waits for the room that Admit has last refused. It holds nothing meanwhile.
func (a *Account) awaitWanted(ctx context.Context) error {
	a.answer.shrink(0)
	var timeout <-chan time.Time
	if a.maxAnswerWait > 0 {
		timeout = time.After(a.maxAnswerWait)
	}
	if err := a.answer.grow(ctx, a.wanted, timeout); err != nil {
		return err
	}
	a.limit = leastLimit // The next try must not take more than this one has waited for.
	return nil
}

// Encoded lowers the answer's share to a size, once only its encoded form is left.
func (a *Account) Encoded(size int) { a.answer.shrink(int64(size) - freeBytes) }

// AnswerBytes returns the answer's share of the budget, which is zero for a small one.
func (a *Account) AnswerBytes() int64 { return a.answer.size() }
