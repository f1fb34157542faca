// Package outage decides how often, and for how long, the owner of a failed store tries to go on with it. It also
// tells the log. It gives up on an error that no retry can fix, or once an outage has lasted too long, but never on a
// shortage of space, descriptors or memory.
package outage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

// These are real time, since they pace the disk.
const (
	// The pause before a try doubles from firstPause to longestPause.
	firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second
	// An outage is over once the store has worked for stableTime. A failure before then continues it.
	stableTime = time.Minute
	// maxDowntime is how much downtime one outage may have, not counting that for a shortage.
	maxDowntime = 5 * time.Minute
	// pollInterval is the time between two looks at the free space.
	pollInterval = 100 * time.Millisecond
	// reminderInterval is the time between two lines about tries that fail.
	reminderInterval = time.Minute
)

// permanent has the errors that no further try can fix.
var permanent = []error{storage.ErrCorrupt, storage.ErrForeign, storage.ErrClosed, errs.ErrInvalid}

func isAny(err error, kinds []error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// Recovery follows the outages of one store. It is for one goroutine. It logs only the text of an error, since a handler
// would print the stack trace in one of Pebble's.
type Recovery struct {
	store storage.Store
	owner string
	log   *slog.Logger
	began time.Time
	limit lograte.Limit

	recovered time.Time     // when the last try succeeded
	pause     time.Duration // before the last try
	spent     time.Duration // of maxDowntime
}

// NewRecovery takes the name of the store's owner, such as "the broker", for errors and the log.
func NewRecovery(store storage.Store, owner string, log *slog.Logger) *Recovery {
	return &Recovery{store: store, owner: owner, log: log, began: time.Now()}
}

// Run follows a failure. It reopens the store, if that needs it, and calls resume, until both succeed. It returns an
// error if it gives up, and [storage.ErrClosed] as soon as ctx ends.
//
// It never gives up on a shortage of space, descriptors or memory, since that ends without a restart and no restart
// would end it.
func (r *Recovery) Run(ctx context.Context, cause error, resume func() error) error {
	if isAny(cause, permanent) {
		return r.giveUp(cause)
	}
	failed := time.Now()
	if failed.Sub(r.recovered) >= stableTime {
		r.pause, r.spent = 0, 0
	}
	omitted, logged := r.limit.Allow(failed.Sub(r.began))
	if logged {
		r.log.Error(r.owner+" is unavailable until it has recovered from a failure of its store", "error", cause.Error(), "omitted", omitted)
	}
	for reminded := failed; ; {
		shortage := isAny(cause, shortages)
		if !shortage && r.spent >= maxDowntime {
			return r.giveUp(fmt.Errorf("it has not recovered within %v: %w", maxDowntime, cause))
		}
		r.pause = min(max(2*r.pause, firstPause), longestPause)
		paused := time.Now()
		if !r.sleep(ctx, shortage) {
			return storage.ErrClosed
		}
		cause = r.try(resume)
		if !shortage {
			r.spent += time.Since(paused)
		}
		downtime := time.Since(failed).Round(time.Millisecond)
		switch {
		case cause == nil:
			r.recovered = time.Now()
			if logged {
				r.log.Info(r.owner+" has recovered", "downtime", downtime)
			}
			return nil
		case ctx.Err() != nil:
			return storage.ErrClosed
		case isAny(cause, permanent):
			return r.giveUp(cause)
		case time.Since(reminded) >= reminderInterval:
			reminded = time.Now()
			logged = true
			r.log.Error(r.owner+" is still unavailable", "error", cause.Error(), "downtime", downtime)
		}
	}
}

// sleep makes the pause before a try, and reports false if ctx has ended it. A try may be costly, but a look at the free
// space is not, so during a shortage the pause ends as soon as there is much more.
func (r *Recovery) sleep(ctx context.Context, shortage bool) bool {
	var poll <-chan time.Time
	before, known := r.freeBytes()
	if shortage && known {
		poll = time.Tick(pollInterval)
	}
	for over := time.After(r.pause); ; {
		select {
		case <-ctx.Done():
			return false
		case <-over:
			return true
		case <-poll:
			if free, _ := r.freeBytes(); free/2-1<<20 > before {
				return true
			}
		}
	}
}

func (r *Recovery) freeBytes() (free int64, known bool) {
	store, ok := r.store.(storage.SpaceReporter)
	if !ok {
		return 0, false
	}
	free, err := store.FreeBytes()
	return free, err == nil
}

func (r *Recovery) try(resume func() error) error {
	if store, ok := r.store.(storage.Reopener); ok {
		if err := store.Reopen(); err != nil {
			return err
		}
	}
	return resume()
}

func (r *Recovery) giveUp(cause error) error {
	r.log.Error(r.owner+" has failed and must be reopened", "error", cause.Error())
	return cause
}

// RecoveringError is the answer to a call while the owner recovers from a failure, or after one that is permanent.
func RecoveringError(owner string, cause error) error {
	if isAny(cause, permanent) {
		return FailedError(owner, cause)
	}
	return fmt.Errorf("%w: %s is recovering from a failure of its store: %w", errs.ErrUnavailable, owner, cause)
}

// FailedError is the answer to a call once the owner has given up.
func FailedError(owner string, cause error) error {
	return fmt.Errorf("%w: %s has failed and must be reopened: %w", errs.ErrUnavailable, owner, cause)
}
