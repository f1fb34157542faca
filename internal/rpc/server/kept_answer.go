package server

import (
	"context"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// keepTime is how long a large answer waits for its client. That asks again after 30 s of silence.
const keepTime = 45 * time.Second

// promptBytes is the share of the budget from which a client is asked to confirm an answer before its next pulse.
const promptBytes = 512 << 10

// kept is a large answer that a session keeps in case it is asked for again. It holds its part of the budget until it
// has been dropped and is no longer being written. One request at a time writes it, since each encodes its own copy.
type kept struct {
	turn chan struct{} // a lock, which the request that writes has

	mu      sync.Mutex
	res     connect.AnyResponse // nil once it is dropped
	account *quota.Account
	writing bool
	expiry  *time.Timer
}

func keep(res connect.AnyResponse, account *quota.Account) *kept {
	if account.AnswerBytes() > promptBytes {
		res.Header().Set(wire.KeptHeader, "1")
	}
	k := &kept{turn: make(chan struct{}, 1), res: res, account: account}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.expiry = time.AfterFunc(keepTime, k.drop)
	return k
}

// beginWrite waits for the turn to write, and reports whether that has come in time. If so, the caller owes an
// endWrite, and gets the answer unless it has been dropped.
func (k *kept) beginWrite(ctx context.Context, timeout <-chan time.Time) (res connect.AnyResponse, ok bool) {
	select {
	case k.turn <- struct{}{}:
	case <-timeout:
		return nil, false
	case <-ctx.Done():
		return nil, false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.writing = true
	return k.res, true
}

func (k *kept) endWrite() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.writing = false
	if k.res == nil {
		k.account.Release()
	}
	<-k.turn
}

func (k *kept) drop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.expiry.Stop()
	k.res = nil
	if !k.writing {
		k.account.Release()
	}
}
