package sqldedup

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/dispatch/scope"
)

// Times and durations are in microseconds, as in the table.
const (
	minute = int64(time.Minute / time.Microsecond)
	day    = 24 * 60 * minute

	// A step of the wall clock beyond largeJump is not trusted until it has lasted. One back has to last longer,
	// because marks that are made on a clock that is behind expire when it is put right.
	largeJump         = 15 * minute
	trustForwardAfter = 5 * minute
	trustBackAfter    = day
	// A gap of up to longestPause since the table's last use is likely to be real, as it is for a monthly job.
	longestPause = 40 * day
)

// reading is the present time. Its three values differ only while the clock is not trusted.
type reading struct {
	earliest int64 // What has expired by then may be deleted.
	likely   int64 // What has expired by then no longer holds.
	latest   int64 // A new mark's window starts then.
}

// checkpoint is what the table remembers of the time, for a guard that starts later.
type checkpoint struct {
	trusted   int64
	untrusted int64 // what the clock showed when it was first not trusted, or zero
}

// jump is a setting of the wall clock that is not trusted yet.
type jump struct {
	origin int64 // the wall time at an elapsed time of zero
	since  int64 // the elapsed time at which it was first seen
	pause  bool  // It is likely to be a pause in the table's use.
}

func (j *jump) began() int64 { return j.origin + j.since }

// timekeeper checks the wall clock against the time that has elapsed since it was last trusted. Unlike a steady
// time, it comes back to the wall clock, which is all that the hosts of one table have in common.
type timekeeper struct {
	log *slog.Logger

	mu      sync.Mutex
	clock   clock.Clock
	test    *clock.Fake // nil unless clock follows one
	started bool
	origin  int64 // the trusted time at an elapsed time of zero
	jump    *jump // nil while the clock is trusted
	saveAt  int64 // the elapsed time at which the next checkpoint is due
	// wrongTime is a time far in the future that the clock began to show and has since left, or zero.
	wrongTime int64
}

func newTimekeeper(log *slog.Logger) *timekeeper {
	k := &timekeeper{log: log, clock: clock.System()}
	wall, elapsed := k.readClock()
	k.jump = &jump{origin: wall - elapsed, since: elapsed}
	return k
}

func (k *timekeeper) readClock() (wall, elapsed int64) {
	nanos, since := k.clock.Read()
	return nanos / int64(time.Microsecond), since.Microseconds()
}

func (k *timekeeper) wall() int64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	wall, _ := k.readClock()
	return wall
}

func (k *timekeeper) followsTest() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.test != nil
}

// followTest takes up a test's clock, if ctx carries one, and reports whether k has started. Such a clock needs no start.
func (k *timekeeper) followTest(ctx context.Context) (started bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if test := scope.TestClock(ctx); test != nil && test != k.test {
		k.test = test
		k.clock = scope.Follow(test)
		wall, elapsed := k.readClock()
		k.trust(wall - elapsed)
		k.started = true
	}
	return k.started
}

// start goes on from the table's checkpoint. So does the wait for a jump to last, or processes that live for seconds
// would never trust one.
func (k *timekeeper) start(c checkpoint) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.started {
		return
	}
	k.started = true
	wall, elapsed := k.readClock()
	goesOn := c.untrusted != 0 && wall >= c.untrusted && (wall < c.trusted) == (c.untrusted < c.trusted)
	switch {
	case goesOn && wall-c.untrusted >= trustAfter(c.untrusted-c.trusted):
		c.trusted = c.untrusted
	case goesOn:
		k.jump.since = elapsed - (wall - c.untrusted)
	}
	k.origin = c.trusted - elapsed
	gap := wall - c.trusted
	k.jump.pause = gap >= -largeJump && gap <= longestPause
	switch {
	case !k.jump.pause:
		k.log.Warn("sqldedup: the clock is far from the table's last use; no mark expires for that until it has lasted", "by", duration(gap))
	case c.untrusted > wall+longestPause:
		k.wrongTime = c.untrusted
	}
}

func (k *timekeeper) read() reading {
	k.mu.Lock()
	defer k.mu.Unlock()
	wall, elapsed := k.readClock()
	k.observe(wall-elapsed, elapsed)
	trusted := k.origin + elapsed
	now := reading{earliest: min(wall, trusted), likely: min(wall, trusted), latest: max(wall, trusted)}
	if k.jump != nil && k.jump.pause {
		now.likely = wall
	}
	return now
}

// observe notes a jump or comes to trust one, given the wall clock's present origin.
func (k *timekeeper) observe(origin, elapsed int64) {
	step, j := origin-k.origin, k.jump
	if j != nil && abs(origin-j.origin) > largeJump {
		k.log.Warn("sqldedup: the clock has jumped again before its time was trusted", "by", duration(origin-j.origin))
		if j.origin-origin > longestPause && step >= -largeJump {
			k.wrongTime = j.began()
		}
		j = nil
	}
	switch {
	case abs(step) <= largeJump:
		k.trust(origin)
	case j == nil:
		k.log.Warn("sqldedup: the clock has jumped; no mark expires for that until it has lasted", "by", duration(step))
		k.jump = &jump{origin: origin, since: elapsed}
		k.saveAt = elapsed
	case elapsed-j.since >= trustAfter(step):
		if !j.pause {
			k.log.Info("sqldedup: the clock's new time has lasted, and is now trusted", "by", duration(step))
		}
		k.trust(origin)
	}
}

func (k *timekeeper) trust(origin int64) {
	if k.jump != nil {
		k.saveAt = 0
	}
	k.origin = origin
	k.jump = nil
}

// takeCheckpoint returns a checkpoint if one is due, as it is once a minute and when a jump is seen or trusted. A test's
// time is never due, since it means nothing to other guards.
func (k *timekeeper) takeCheckpoint() (c checkpoint, due bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, elapsed := k.readClock()
	if k.test != nil || elapsed < k.saveAt {
		return checkpoint{}, false
	}
	k.saveAt = elapsed + minute
	c.trusted = k.origin + elapsed
	if k.jump != nil {
		c.untrusted = k.jump.began()
	}
	return c, true
}

// takeWrongTime returns wrongTime, and clears it.
func (k *timekeeper) takeWrongTime() int64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	wrongTime := k.wrongTime
	k.wrongTime = 0
	return wrongTime
}

func trustAfter(step int64) int64 {
	if step < 0 {
		return trustBackAfter
	}
	return trustForwardAfter
}

func duration(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }

func abs(n int64) int64 { return max(n, -n) }
