// Package lograte keeps trouble that repeats from flooding a log.
package lograte

import (
	"sync"
	"time"
)

const (
	burst  = 5
	period = time.Minute
)

// Limit lets through five lines a minute about one subject. The zero value is ready, and safe for concurrent use.
type Limit struct {
	mu      sync.Mutex
	began   time.Duration // of the period
	written int           // in the period
	omitted int           // since the last line
}

// Allow reports whether a line may be written, given a clock's Elapsed. If so, it also returns how many were refused
// since the last, which the line should give as "omitted".
func (l *Limit) Allow(now time.Duration) (omitted int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.written == 0 || now-l.began >= period {
		l.began = now
		l.written = 0
	}
	if l.written == burst {
		l.omitted++
		return 0, false
	}
	l.written++
	omitted = l.omitted
	l.omitted = 0
	return omitted, true
}
