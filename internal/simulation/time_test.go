package simulation

import (
	"errors"
	"strings"
	"testing/synctest"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/clock"
)

// longestSleep is how late the broker may notice that the wall clock has stepped forward.
const longestSleep = 30 * time.Minute

var (
	origin    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	unknownTx = mq.TxID(strings.Repeat("1", 32))
)

// timeline is the clock, and what the broker should make of it.
type timeline struct {
	clock *clock.Fake
	// skew is how far the broker's time is ahead of the wall clock, which has stepped back.
	skew        time.Duration
	steppedBack bool
}

func newTimeline() timeline { return timeline{clock: clock.NewFake(origin)} }

func (l *timeline) now() instant { return l.clock.Now().Sub(origin) + l.skew }

func (l *timeline) wallAt(at instant) time.Time { return origin.Add(at - l.skew) }

// span returns a duration. There are few, so that deadlines often coincide.
func (s *sim) span() time.Duration {
	return pick(s, time.Millisecond, time.Second, time.Second, 2*time.Second, 5*time.Second, 10*time.Second, time.Minute, time.Hour)
}

// rest returns once the broker has done all that it can do now.
func (s *sim) rest() {
	for s.quiet(); s.clock.RunNext(0); {
		s.quiet()
	}
}

func (s *sim) quiet() {
	for synctest.Wait(); s.machine.stalled.Load(); synctest.Wait() {
		time.Sleep(time.Microsecond)
	}
}

func (s *sim) passTime() {
	d := pick(s, s.span(), s.span()-time.Millisecond, time.Second, time.Second)
	if s.oneIn(40) {
		d = memory
	}
	s.advance(d)
}

func (s *sim) advance(d time.Duration) {
	s.logf("advance %v", d)
	s.clock.Advance(d, s.quiet)
	s.expect(func(m *model) { m.advance(s.now()) })
}

func (s *sim) stepWall() {
	d := pick(s, time.Second, time.Minute, time.Hour, 2*memory)
	if s.oneIn(2) {
		d = -d
	}
	s.logf("step the wall clock by %v", d)
	s.clock.StepWall(d)
	s.steppedBack = s.steppedBack || d < 0
	jumped := d > s.skew
	if s.skew = max(s.skew-d, 0); jumped {
		s.advance(longestSleep)
	}
	// A broker knows of a step only if it reads the clock before the next, as it does to look for a verdict.
	if err := s.broker.ResolveTx(s.ctx, unknownTx, mq.TxCommit); !errors.Is(err, mq.ErrNotFound) {
		s.failf("a transaction that never was: %v", err)
	}
}

// stayDown lets time pass between two processes. The broker's own stands still until the wall clock has
// caught up with it. A crash leaves open how far it had come, so then the wall clock does catch up.
func (s *sim) stayDown(afterCrash bool) {
	var d time.Duration
	if s.oneIn(4) {
		d = s.span()
	}
	if afterCrash {
		d += s.skew
	}
	s.clock.Advance(d, func() {})
	s.skew = max(s.skew-d, 0)
}

// idle gives the broker the real time in which it stores and syncs what nobody waits for.
func (s *sim) idle() {
	s.logf("idle")
	time.Sleep(2 * flushInterval)
	s.reached(synced)
}
