package clock

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Fake is a clock that stands still until it is advanced. Its timers run in the goroutine that
// advances it.
type Fake struct {
	mu      sync.Mutex
	wall    int64 // at zero elapsed
	elapsed time.Duration
	timers  []*fakeTimer // those that are set, in the order in which they were

	// See Live.
	live      bool
	flowing   time.Time // when elapsed was last brought up to date; zero if time does not flow
	realTimer *time.Timer
}

// Live makes timers that are due run by themselves, in another goroutine. With flow, time also passes
// by itself. Call it before the clock is used, and Halt at the end.
func (f *Fake) Live(flow bool) {
	f.live = true
	if flow {
		f.flowing = time.Now()
	}
}

// Halt ends Live.
func (f *Fake) Halt() {
	f.lock()
	defer f.mu.Unlock()
	f.live = false
	if f.realTimer != nil {
		f.realTimer.Stop()
	}
}

func (f *Fake) lock() {
	f.mu.Lock()
	if !f.flowing.IsZero() {
		now := time.Now()
		f.elapsed += now.Sub(f.flowing)
		f.flowing = now
	}
}

func (f *Fake) first() *fakeTimer {
	if len(f.timers) == 0 {
		return nil
	}
	return slices.MinFunc(f.timers, func(a, b *fakeTimer) int { return cmp.Compare(a.at, b.at) })
}

// arm sets a real timer for the first one that will fall due without being advanced to.
func (f *Fake) arm() {
	first := f.first()
	switch {
	case !f.live || first == nil || f.flowing.IsZero() && first.at > f.elapsed:
	case f.realTimer == nil:
		f.realTimer = time.AfterFunc(first.at-f.elapsed, f.runDue)
	default:
		f.realTimer.Reset(first.at - f.elapsed)
	}
}

func (f *Fake) runDue() {
	for f.RunNext(0) {
		continue
	}
}

// NewFake returns a clock that shows start.
func NewFake(start time.Time) *Fake { return &Fake{wall: start.UnixNano()} }

func (f *Fake) Read() (int64, time.Duration) {
	f.lock()
	defer f.mu.Unlock()
	return f.wall + int64(f.elapsed), f.elapsed
}

func (f *Fake) Elapsed() time.Duration {
	_, elapsed := f.Read()
	return elapsed
}

// Uptime is zero, since a fake has no machine.
func (f *Fake) Uptime() time.Duration { return 0 }

// Now returns the wall time.
func (f *Fake) Now() time.Time {
	wall, _ := f.Read()
	return time.Unix(0, wall)
}

// StepWall moves the wall time, in either direction, while no time passes.
func (f *Fake) StepWall(d time.Duration) {
	f.lock()
	defer f.mu.Unlock()
	f.wall += int64(d)
}

// Advance lets time pass, and stops at each timer on the way to run it. It calls settle before it
// first moves and after each timer, so that whatever a timer sets off happens at that timer's time.
func (f *Fake) Advance(d time.Duration, settle func()) {
	end := f.Elapsed() + d
	settle()
	for f.RunNext(end) {
		settle()
	}
}

// RunNext moves to the first timer that is due by the elapsed time end, and runs it. If there is none,
// it moves to end and reports false.
func (f *Fake) RunNext(end time.Duration) bool {
	f.lock()
	first := f.first()
	if first == nil || first.at > max(end, f.elapsed) {
		f.elapsed = max(f.elapsed, end)
		f.arm()
		f.mu.Unlock()
		return false
	}
	f.elapsed = max(f.elapsed, first.at)
	first.unset()
	if !f.flowing.IsZero() {
		f.arm()
	}
	f.mu.Unlock()
	first.run()
	return true
}

func (f *Fake) AfterFunc(d time.Duration, run func()) Timer {
	t := &fakeTimer{clock: f, run: run}
	t.Reset(d)
	return t
}

type fakeTimer struct {
	clock *Fake
	run   func()
	at    time.Duration
}

func (t *fakeTimer) unset() (wasSet bool) {
	i := slices.Index(t.clock.timers, t)
	if i >= 0 {
		t.clock.timers = slices.Delete(t.clock.timers, i, i+1)
	}
	return i >= 0
}

func (t *fakeTimer) Reset(d time.Duration) bool {
	f := t.clock
	f.lock()
	defer f.mu.Unlock()
	wasSet := t.unset()
	t.at = f.elapsed + min(d, 1<<62)
	f.timers = append(f.timers, t)
	if d <= 0 || !f.flowing.IsZero() {
		f.arm()
	}
	return wasSet
}

func (t *fakeTimer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	return t.unset()
}
