package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/storage"
)

// core is what all parts share: the lock, the journal, the time and the alarms. It knows none of the parts.
type core struct {
	cfg   Config
	store storage.Store
	epoch record.Epoch
	view  bool // see View

	life       context.Context // ends, with the reason, when the engine closes or fails
	end        context.CancelCauseFunc
	background sync.WaitGroup // the goroutines that Close waits for
	logging    atomic.Int64   // those of them that write to the log

	mu      sync.Mutex // guards the rest, and all of the other parts
	journal *journal.Journal
	cache   *topiclog.Cache
	meta    stored.Broker
	stopped error           // why calls are refused
	serial  uint64          // rises over all runs
	loading int             // calls that wait for the store's data
	shared  delivery.Shared // by all subscriptions
	txs     *txn.Table      // belongs to transacting, but is sealed with each batch
	commitState
	shardState

	steady  *clock.Steady
	instant clock.Instant // the time of this critical section
	timed   bool          // Instant has been read in this critical section.
	revised bool          // The clock's history has been, since the timers were last sorted.
	alarms  alarms
	jumped  alarm // follows a jump of the clock

	marks  *marks.Index
	expiry alarm // maintains marks

	jumpLog, unattendedLog lograte.Limit
}

// closedOrErr returns why the engine takes no more calls, or nil.
func (e *core) closedOrErr() error {
	if cause := e.journal.Err(); cause != nil && e.stopped == nil {
		return fmt.Errorf("%w: the store has failed: %w", errs.ErrUnavailable, cause)
	}
	return e.stopped
}

// nextSerial returns a number above all that it has returned before, in this run or another.
func (e *core) nextSerial() uint64 {
	e.serial++
	return e.serial
}

func (e *core) stale() bool { return e.view && e.cfg.Replicated }

func (e *core) saveMeta() {
	if e.steady != nil {
		e.meta.History = e.steady.History
	}
	stored.Save(e.journal, e.meta)
}

// log is for code that holds the lock. The logger runs without it, since it may be slow, or send to this broker.
func (e *core) log(level slog.Level, text string, args ...any) {
	if e.stopped != nil {
		return // Close may be waiting for the background goroutines.
	}
	e.logging.Add(1)
	e.background.Go(func() {
		defer e.logging.Add(-1)
		e.cfg.Logger.Log(context.Background(), level, text, args...)
	})
}

// logLimited is log for trouble that may repeat. It calls describe only for a line that is written.
func (e *core) logLimited(limit *lograte.Limit, level slog.Level, text string, describe func() []any) {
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
