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

// timeline is the clock of a machine that is never switched off.
type timeline struct {
	clock machineClock
	// checkLead is how early the check of a transaction may come, after jumps of the clock.
	checkLead time.Duration
}

type machineClock struct{ *clock.Fake }

func (c machineClock) Uptime() time.Duration { return time.Hour + c.Elapsed() }

func newTimeline() timeline { return timeline{clock: machineClock{clock.NewFake(origin)}} }

func (l *timeline) now() instant { return l.clock.Elapsed() }

func (l *timeline) wallAt(at instant) time.Time { return origin.Add(at) }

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

// misreadClock shows the broker a wrong time for a moment, which may change nothing but when a check comes.
func (s *sim) misreadClock() {
	// None has the length of a downtime, which the broker would take it to correct.
	d := pick(s, -7*time.Minute, -5*time.Hour, -9*memory, -4000*memory, 40*memory, 4000*memory)
	s.logf("the wall clock is wrong by %v", d)
	for _, step := range []time.Duration{d, -d} {
		s.clock.StepWall(step)
		// A broker knows of a step only if it reads the clock before the next, as it does to look for a verdict.
		if err := s.broker.ResolveTx(s.ctx, unknownTx, mq.TxCommit); !errors.Is(err, mq.ErrNotFound) {
			s.failf("a transaction that never was: %v", err)
		}
		s.rest()
	}
	s.checkLead += time.Second
}

// stayDown lets time pass between two processes.
func (s *sim) stayDown() {
	if s.oneIn(4) {
		s.clock.Advance(s.span(), func() {})
	}
}

// idle gives the broker the real time in which it stores and syncs what nobody waits for.
func (s *sim) idle() {
	s.logf("idle")
	time.Sleep(2 * flushInterval)
	s.reached(synced)
}
