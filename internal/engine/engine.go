// Package engine is the broker: it implements backend.Backend on a store.
//
// One mutex guards all state. A call takes it, changes memory and records the same change in the
// journal, lets go, and waits for the commit that carries the change. So the store always holds a
// state that memory once had, and opening the store is the only recovery there is.
package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

// Config is what an engine is given. Every field but OnAlert and the last five must be set.
type Config struct {
	Confirm       storage.Durability // what a call waits for: Written or Synced
	SyncInterval  time.Duration
	MaxBodyBytes  int
	CacheBytes    int64
	ServerBytes   int64 // for those who serve the engine over a network
	MinFreeBytes  int64 // no guard unless positive
	AlertAt       int64 // no alerts unless positive
	OnAlert       func(mqtype.BacklogAlert)
	RequireTopics bool
	Logger        *slog.Logger
	Clock         clock.Clock
	// LongestSleep bounds how late an alarm is when the wall clock steps forward, as it does when a
	// machine wakes up: timers run on the monotonic clock, which may have stood still.
	LongestSleep time.Duration
	Random       func() uint64 // called only by Open
	// BrowseCopies makes Browse show the copies that a redrive has made too, for a test that follows them.
	BrowseCopies bool
	// Replicated is set if the store is a cluster's, so that its failure may be only a change of leader.
	Replicated bool
	// ReclaimTime is how long, in real time, the push consumers of the last run have to reclaim their leases before their
	// subscriptions deliver again.
	ReclaimTime time.Duration
	// KeepStore leaves the store open for a successor, which is given this engine's Legacy.
	KeepStore bool
	Legacy    *Legacy
}

// Engine is an open broker.
type Engine struct {
	cfg   Config
	store storage.Store
	epoch record.Epoch

	life   context.Context // ends, with the reason, when the engine closes or fails
	end    context.CancelCauseFunc
	closed func() error
	chores sync.WaitGroup
	// logging counts the chores that write to the log.
	logging atomic.Int64

	mu      sync.Mutex
	journal *journal.Journal
	cache   *topiclog.Cache
	meta    meta
	stopped error // why calls are refused
	steady  *clock.Steady
	instant clock.Instant // the time of this critical section
	timed   bool          // instant has been read in this critical section
	token   uint64        // of the last lease
	serial  uint64        // rises over all runs

	topics        map[string]*topic
	topicsByID    map[keys.ID]*topic
	groups        map[string]*group
	subscriptions map[keys.ID]*subscription
	consumers     map[backend.ConsumerID]*consumer
	rosters       map[string]*roster // by group
	lastConsumer  backend.ConsumerID
	lastReceive   uint64
	receives      map[*receive]struct{} // of simple consumers, which Close has to take back

	loading    int         // calls that wait for the store's data
	view       bool        // see View
	reclaiming *time.Timer // ends ReclaimTime

	commitState
	alarms    alarms
	compactor compactor
	disk      diskGuard
	alerts    alertQueue
	marks     *marks.Index
	expiry    alarm // maintains marks
	senders   senders
	txs       *txn.Table
	checks    checkWaiters
	taken     []delivery.Lease // scratch space
	acked     recentTokens
	watch     delivery.Watch
	entries   delivery.Pool
	suspects  signal // raised when a suspect may be able to start
	lapse     alarm  // raises suspects
	jumped    alarm  // follows a jump of the clock
	resort    resort

	absenceLog, jumpLog, unattendedLog lograte.Limit
}

var _ backend.Backend = (*Engine)(nil)

func (e *Engine) Done() <-chan struct{} { return e.life.Done() }

func (e *Engine) Err() error { return context.Cause(e.life) }

func (e *Engine) Close() error { return e.closed() }

var errBrokerClosed = fmt.Errorf("the broker is %w", errs.ErrClosed)

func (e *Engine) close() error {
	e.lock()
	e.shutDown()
	e.unlock()

	e.chores.Wait()
	return e.journal.Close()
}

// shutDown is the part of Close that needs the lock.
func (e *Engine) shutDown() {
	if e.refusal() == nil {
		for r := range e.receives {
			e.release(r.leases)
		}
		for _, c := range sortedValues(e.consumers) {
			c.died = true // Its filter has to hold when the broker is back.
			c.close()
		}
		e.saveLingering()
		e.now()
		e.meta.Clean = true
		e.saveMeta()
	}
	e.stop(errBrokerClosed)
}

// failed is the journal's report that the store has let it down.
func (e *Engine) failed(error) {
	if e.stopped == nil {
		e.stop(e.refusal())
	}
}

// log is for code that holds the lock. The logger runs without it, since it may be slow, or send to this broker.
func (e *Engine) log(level slog.Level, text string, args ...any) {
	if e.stopped != nil {
		return // Close may be waiting for the chores
	}
	e.logging.Add(1)
	e.chores.Go(func() {
		defer e.logging.Add(-1)
		e.cfg.Logger.Log(context.Background(), level, text, args...)
	})
}

// logLimited is log for trouble that may repeat. It calls describe only for a line that is written.
func (e *Engine) logLimited(limit *lograte.Limit, level slog.Level, text string, describe func() []any) {
	omitted, ok := limit.Allow(e.cfg.Clock.Elapsed())
	if !ok {
		return
	}
	args := describe()
	if omitted > 0 {
		args = append(args, "omitted", omitted)
	}
	e.log(level, text, args...)
}

func (e *Engine) stop(reason error) {
	e.stopped = reason
	e.end(reason)
	e.alarms.stop()
	for _, t := range []*time.Timer{e.linger, e.reclaiming} {
		if t != nil {
			t.Stop()
		}
	}
	for _, c := range e.consumers {
		c.wakeAll()
	}
}

// refusal returns why the engine takes no more calls, or nil.
func (e *Engine) refusal() error {
	if cause := e.journal.Err(); cause != nil && e.stopped == nil {
		return fmt.Errorf("%w: the store has failed: %w", errs.ErrUnavailable, cause)
	}
	return e.stopped
}

// nextSerial returns a number above all that it has returned before, in this run or another.
func (e *Engine) nextSerial() uint64 {
	e.serial++
	return e.serial
}
