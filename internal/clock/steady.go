package clock

import "time"

// tolerance is how far the two readings of a clock may drift apart before it counts as a step.
const tolerance = int64(time.Millisecond)

// Steady is wall time that never runs backward: deadlines are stored in it. It follows a step
// forward, since the machine may have been asleep. After a step back it keeps its pace, and runs
// ahead of the wall clock by a skew. It is not safe for concurrent use.
type Steady struct {
	clock  Clock
	origin int64 // the steady time at which the clock's Elapsed was zero
}

// NewSteady returns a steady time that starts no earlier than notBefore.
func NewSteady(c Clock, notBefore int64) *Steady {
	wall, elapsed := c.Read()
	return &Steady{c, max(wall, notBefore) - int64(elapsed)}
}

// Instant is a moment in steady time.
type Instant struct {
	// Steady is in Unix nanoseconds, and ahead of the wall clock by Skew.
	Steady, Skew int64
}

// Wall returns what the wall clock showed, in Unix nanoseconds.
func (i Instant) Wall() int64 { return i.Steady - i.Skew }

// Now returns the current moment.
func (s *Steady) Now() Instant {
	wall, elapsed := s.clock.Read()
	now := s.origin + int64(elapsed)
	switch {
	case wall > now: // however slightly, so that nothing is stamped earlier than it happened
		s.origin += wall - now
		return Instant{Steady: wall}
	case now-wall > tolerance:
		return Instant{now, now - wall}
	}
	return Instant{Steady: now}
}
