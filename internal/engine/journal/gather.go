package journal

import (
	"runtime"
	"sync/atomic"
	"time"
)

// A batch is held open for the callers that the last commit has released, since they are likely to come back. Without that they
// would split into groups that take turns, and each would pay for a commit.
const (
	// resumeTime bounds the wait for all of them to get a processor.
	resumeTime = 300 * time.Microsecond
	// gatherTime is how long they then have to come back.
	gatherTime = 30 * time.Microsecond
)

// gathering belongs to the journal's goroutine.
type gathering struct {
	resumed     chan struct{} // may yield when a commit has no blocked caller left
	resumeTimer *time.Timer
}

// callers counts those who wait for one commit.
type callers struct {
	waiters atomic.Int32 // all that have
	blocked atomic.Int32 // those that have yet to run again
	resumed chan<- struct{}
}

func (c *callers) block() {
	c.waiters.Add(1)
	c.blocked.Add(1)
}

func (c *callers) resume() {
	if c.blocked.Add(-1) == 0 {
		select {
		case c.resumed <- struct{}{}:
		default:
		}
	}
}

// awaitResumed follows a commit. It does not spin, which would keep a processor from the callers.
func (g *gathering) awaitResumed(c *Commit) {
	if c.waiters.Load() < 2 {
		return
	}
	if g.resumeTimer == nil {
		g.resumeTimer = time.NewTimer(resumeTime)
	} else {
		g.resumeTimer.Reset(resumeTime)
	}
	defer g.resumeTimer.Stop()
	for c.blocked.Load() > 0 {
		select {
		case <-g.resumed:
		case <-g.resumeTimer.C:
			return
		}
	}
}

// gather precedes a commit. The count of yields is a second bound, since time stands still in a testing/synctest bubble.
func (j *Journal) gather(expected int) {
	if expected < 2 {
		return
	}
	waiters := &j.open.waiters // only this goroutine replaces j.open
	for start, yields := time.Now(), 0; int(waiters.Load()) < expected && yields < 200 && time.Since(start) < gatherTime; yields++ {
		runtime.Gosched()
	}
}
