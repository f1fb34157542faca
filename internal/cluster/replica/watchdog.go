package replica

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/storage"
)

// ErrStalled is the failure of a member whose disk has left a call unanswered for too long.
var ErrStalled = errors.New("its disk does not answer")

const (
	// stallTime is how long a call of a store may take, unless stallTimeouts are longer.
	stallTime, stallTimeouts = 4 * time.Second, 4
	// slowDisk is the bytes that a disk is expected to write in a second. A large write gets the time for them on top.
	slowDisk = 8 << 20
	// maxDirty bounds what a sync is taken to write, since a store does not leave everything until then.
	maxDirty = 32 << 20
)

func timeToWrite(bytes int64) time.Duration { return time.Duration(bytes) * time.Second / slowDisk }

// watchdog knows the calls that wait for the disk. Raft's heartbeats need no disk, so without it a leader whose disk hangs
// would never be replaced. It counts its own ticks, not the clock, and so blames no disk for a process that was paused.
type watchdog struct {
	mu        sync.Mutex
	calls     map[*diskCall]struct{}
	allowance time.Duration // what is left of the time for the last large write, behind which any call may wait
}

type diskCall struct {
	extra      time.Duration // what it may take beyond stallTime
	waited     atomic.Int64  // a time.Duration
	inCallback atomic.Bool   // it is in its caller's code
}

func newWatchdog() *watchdog { return &watchdog{calls: map[*diskCall]struct{}{}} }

func (w *watchdog) begin(extra time.Duration) *diskCall {
	c := &diskCall{extra: extra}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[c] = struct{}{}
	return c
}

func (w *watchdog) end(c *diskCall) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.calls, c)
}

func (w *watchdog) allow(allowance time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allowance = max(w.allowance, allowance)
}

// tick lets some time pass, and reports whether a call has then waited for longer than limit.
func (w *watchdog) tick(passed, limit time.Duration) (stalled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	excused := min(w.allowance, passed)
	w.allowance -= excused
	for c := range w.calls {
		if !c.inCallback.Load() {
			waited := time.Duration(c.waited.Add(int64(passed - excused)))
			stalled = stalled || waited > limit+c.extra
		}
	}
	return stalled
}

// watchDisk fails the member once its disk hangs, which ends its heartbeats, votes and answers.
func (r *Replica) watchDisk() {
	for wait := NextBeat(r.cfg.Timeout); r.pause(wait); wait = NextBeat(r.cfg.Timeout) {
		if r.watchdog.tick(wait, max(stallTime, stallTimeouts*r.cfg.Timeout)) {
			r.Fail(ErrStalled)
		}
	}
}

// watched is a store whose calls a watchdog knows.
type watched struct {
	storage.Store
	watchdog *watchdog
	dirty    atomic.Int64 // the bytes since the last sync
}

type watchedState struct {
	*watched
	storage.Snapshotter
}

func (w *watchdog) watch(s storage.Store) *watched { return &watched{Store: s, watchdog: w} }

func (s *watched) Get(key []byte) ([]byte, error) {
	defer s.watchdog.end(s.watchdog.begin(0))
	return s.Store.Get(key)
}

// Scan is timed from each key to the next.
func (s *watched) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	c := s.watchdog.begin(0)
	defer s.watchdog.end(c)
	return s.Store.Scan(r, func(key, value []byte) bool {
		c.inCallback.Store(true)
		more := visit(key, value)
		c.waited.Store(0)
		c.inCallback.Store(false)
		return more
	})
}

func (s *watched) Apply(b *storage.Batch, d storage.Durability) error {
	s.watchdog.allow(timeToWrite(int64(b.Size())))
	var extra time.Duration
	if d == storage.Synced {
		extra = s.timeToSync()
	} else {
		s.dirty.Add(int64(b.Size()))
	}
	defer s.watchdog.end(s.watchdog.begin(extra))
	return s.Store.Apply(b, d)
}

func (s *watched) Sync() error {
	defer s.watchdog.end(s.watchdog.begin(s.timeToSync()))
	return s.Store.Sync()
}

func (s *watched) timeToSync() time.Duration { return timeToWrite(min(s.dirty.Swap(0), maxDirty)) }
