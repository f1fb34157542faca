// Package clock is the one source of time for everything that a user can observe. Clock is the machine's time or a
// test's. Steady builds on it a time that never runs backward, even across restarts, so that a step of the wall clock
// can make a stored deadline too early but never too late.
package clock

import (
	"time"

	"github.com/mackerelio/go-osstat/uptime"
)

// Clock tells the time and runs timers.
type Clock interface {
	// Read returns the wall time in Unix nanoseconds, which may step either way, and Elapsed.
	Read() (wall int64, elapsed time.Duration)
	// Elapsed returns the time since some fixed moment. It never steps.
	Elapsed() time.Duration
	// Uptime returns the time since the machine started, sleep included, or zero if that is not known.
	Uptime() time.Duration
	// AfterFunc calls f once d has elapsed, and never before AfterFunc has returned.
	AfterFunc(d time.Duration, f func()) Timer
}

// Timer is a pending call, with the methods of [time.Timer].
type Timer interface {
	Reset(d time.Duration) bool
	Stop() bool
}

// System returns the machine's clock or, in a testing/synctest bubble, the bubble's.
func System() Clock { return system{time.Now()} }

type system struct{ start time.Time }

func (s system) Read() (int64, time.Duration) {
	now := time.Now()
	return now.UnixNano(), now.Sub(s.start)
}

func (s system) Elapsed() time.Duration { return time.Since(s.start) }

func (system) Uptime() time.Duration {
	up, _ := uptime.Get() // It is zero after an error.
	return up
}

func (system) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }
