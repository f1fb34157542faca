package client

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

var spareLeases = sync.Pool{New: func() any { return new([]backend.Lease) }}

// fetch asks for leases until no worker waits.
func (con *consumer) fetch() {
	room := spareLeases.Get().(*[]backend.Lease)
	defer spareLeases.Put(room)
	con.mu.Lock()
	defer con.mu.Unlock()
	for len(con.waiters) > 0 {
		con.fetched = con.takeOutcomes(true)
		req := &wire.NextRequest{Outcomes: wired(con.fetched)}
		ctx := context.Background()
		for _, w := range con.waiters {
			req.Max += int32(cap(w.leases))
			req.Linger, req.NoWait = w.linger, w.noWait
			if w.patience > 0 {
				ctx = backend.WithPatience(ctx, w.patience)
			}
		}
		ctx, abort := context.WithCancel(ctx)
		con.abortFetch = abort
		con.startFeed()
		con.mu.Unlock()
		began := time.Now()
		res, session, err := con.next(ctx, req, con)
		var leases []backend.Lease
		if err == nil {
			leases, err = res.AppendTo(*room)
		}

		con.mu.Lock()
		if err == nil {
			left := con.serve(leases, session)
			con.giveBack(leases[len(leases)-left:])
			if req.GetNoWait() {
				con.dismiss()
			}
		} else {
			con.outcomes = append(con.fetched, con.outcomes...)
			if ctx.Err() == nil {
				con.fail(cmp.Or(context.Cause(con.life), err))
			}
		}
		con.abortFetch, con.fetched = nil, nil
		abort()
		con.mu.Unlock()
		gather(leases, int(req.GetMax()), time.Since(began))
		*room = slices.Delete(leases, 0, len(leases))
		con.mu.Lock()
	}
	con.fetching = false
	con.startFeed()
}

// gatherTime is the least time between two fetches while a consumer keeps up with a steady flow.
const gatherTime = time.Millisecond

// gather lets work pile up for the next fetch: the acks of quick handlers and, where several messages have come
// within gatherTime, more of those. It never holds up a message that another waits for.
func gather(got []backend.Lease, asked int, took time.Duration) {
	steady := len(got) > 1 && len(got) < asked && took > 0 // on virtual time, nothing takes any
	if steady && !slices.ContainsFunc(got, func(l backend.Lease) bool { return l.Ordered }) {
		time.Sleep(gatherTime - took)
	}
	runtime.Gosched()
}

// serve hands leases to the waiters, and returns how many are left at the end.
func (con *consumer) serve(leases []backend.Lease, session string) (left int) {
	takenOver := map[uint64]bool{} // by token, the leases that have gone to handlers which still run
	for len(leases) > 0 && len(con.waiters) > 0 {
		w := con.waiters[len(con.waiters)-1] // its stack is still warm
		for ; len(leases) > 0 && len(w.leases) < cap(w.leases); leases = leases[1:] {
			switch l := &leases[0]; {
			case !con.spec.Foreign && con.running.takeOver(l, session): // A RocketMQ client may settle elsewhere, by the old token.
				takenOver[l.Receipt.Token] = true
			case takenOver[l.Follows]: // It has to wait for that handler, and so it and the rest go back.
				con.wakeIfServed(w)
				return len(leases)
			default:
				con.running.begin(l, session)
				w.leases = append(w.leases, *l)
			}
		}
		con.wakeIfServed(w)
	}
	return len(leases)
}

// wakeIfServed takes the last waiter.
func (con *consumer) wakeIfServed(w *waiter) {
	if len(w.leases) > 0 {
		con.waiters = slices.Delete(con.waiters, len(con.waiters)-1, len(con.waiters))
		w.served <- struct{}{}
	}
}

// dismiss lets those who do not wait leave with nothing.
func (con *consumer) dismiss() {
	con.waiters = slices.DeleteFunc(con.waiters, func(w *waiter) bool {
		leaves := w.noWait
		if leaves {
			w.served <- struct{}{}
		}
		return leaves
	})
}

func (con *consumer) fail(err error) {
	for _, w := range con.waiters {
		w.err = err
		w.served <- struct{}{}
	}
	con.waiters = nil
}
