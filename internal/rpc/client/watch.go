package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// maxPolling is how many pending calls a client may have before they stop asking for their answers each pulse. Those
// that ask get theirs a round trip sooner.
const maxPolling = 4

// watcher lets all of a link's pending calls wait with one request, which the server answers with those that have ended.
type watcher struct {
	unsupported atomic.Bool // the server is of an earlier release

	mu      sync.Mutex
	running bool // its goroutine does
	waiting map[wire.Call]chan struct{}
	ended   map[uint32]uint64 // by slot, since a call may hear of its end before it waits for that
	cursor  uint64
	asked   time.Time // when the last request that was answered began, on the wall clock
}

// awaitEnd returns once a pending call is worth asking for, or one of the contexts has ended. It also returns when the
// call was last known to be running, if ever.
func (c *Client) awaitEnd(ctx, life context.Context, l *link, id wire.Call) (running time.Time) {
	w := &l.watcher
	if w.unsupported.Load() {
		return running
	}
	woken, start := w.add(id)
	if start {
		if started := c.spawn(func() { c.watch(l) }); !started {
			w.stop()
		}
	}
	select {
	case <-woken:
	case <-ctx.Done():
	case <-life.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.waiting, id)
	return w.asked
}

// add returns a channel that is closed at the call's end, and reports whether the goroutine has to be started.
func (w *watcher) add(id wire.Call) (_ <-chan struct{}, start bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	woken := make(chan struct{})
	if w.ended[id.Slot] >= id.Seq {
		close(woken)
		return woken, false
	}
	w.waiting[id] = woken
	start = !w.running
	w.running = true
	return woken, start
}

// watch asks until no call waits. After any failure the calls ask for themselves, and so deal with it.
func (c *Client) watch(l *link) {
	w := &l.watcher
	for more := true; more; {
		began := time.Now().Round(0)
		ctx, cancel := context.WithTimeout(l.up, wire.Pulses*l.pulse)
		ended, err := l.server.AwaitCalls(withHeaders(ctx, l.session, "", false), &wire.AwaitCallsRequest{Cursor: w.cursor})
		cancel()
		if err != nil {
			w.unsupported.Store(connect.CodeOf(err) == connect.CodeUnimplemented)
			w.stop()
			return
		}
		more = w.wake(ended, began)
	}
}

// wake wakes the calls that have ended. It reports whether others still wait; if not, the goroutine has to end.
func (w *watcher) wake(ended *wire.EndedCalls, asked time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cursor, w.asked = ended.GetCursor(), asked
	for slot, seq := range ended.GetCalls() {
		w.ended[slot] = seq
		id := wire.Call{Slot: slot, Seq: seq}
		if woken := w.waiting[id]; woken != nil {
			close(woken)
			delete(w.waiting, id)
		}
	}
	w.running = len(w.waiting) > 0
	return w.running
}

func (w *watcher) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, woken := range w.waiting {
		close(woken)
	}
	clear(w.waiting)
	w.running = false
}
