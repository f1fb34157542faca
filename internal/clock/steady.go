package clock

import "time"

// tolerance is how far the two readings of a clock may drift apart before it counts as a skew.
const tolerance = int64(time.Millisecond)

// Steady is a time that never runs backward, in which moments and deadlines are stored. It keeps the pace of Elapsed,
// and leaps when the wall clock shows that time has passed unseen, in a sleep or between two runs.
//
// The wall clock may be lying, so Steady remembers its jumps, and revises them when it learns better. A stored deadline
// is then too early at worst, never too late: whoever finds one due asks Due or Expiry before acting on it.
//
// It is not safe for concurrent use.
type Steady struct {
	History
	clock      Clock
	origin     int64 // the steady time at which the clock's Elapsed was zero
	nextReview int64 // when the next jump becomes trusted
	opened     int64 // the At of a step back that was found on opening, or zero
	events     []Event
}

// NewSteady returns a steady time that goes on from a history.
func NewSteady(c Clock, h History) *Steady {
	wall, elapsed := c.Read()
	if h.Time == 0 {
		h.Time = wall
	}
	s := &Steady{History: h, clock: c, origin: h.Time - int64(elapsed)}
	s.follow(wall, true)
	s.Boot = s.bootTime(wall)
	s.review()
	return s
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
	s.Time = s.origin + int64(elapsed)
	s.follow(wall, false)
	if s.Time >= s.nextReview {
		s.review()
	}
	if s.Time-wall > s.Skew+tolerance {
		return Instant{s.Time, s.Time - wall}
	}
	return Instant{s.Time, s.Skew}
}

// follow takes in a reading of the wall clock.
func (s *Steady) follow(wall int64, opening bool) {
	step := wall + s.Skew - s.Time
	switch {
	case step >= smallestJump:
		s.stepForward(step, wall, opening)
	case step <= -smallestJump:
		s.stepBack(-step, opening)
	case step > 0: // It follows however slightly, so that nothing is stamped earlier than it happened.
		s.origin += step
		s.Time += step
		return
	default:
		return
	}
	s.Skew = s.Time - wall
	s.Boot = s.bootTime(wall)
	s.review()
}

func (s *Steady) bootTime(wall int64) int64 {
	if up := s.clock.Uptime(); up > 0 {
		return wall - int64(up)
	}
	return 0
}

// Age returns how long before the last Now a steady time was.
func (s *Steady) Age(at int64) time.Duration {
	return time.Duration(s.Time - at - s.excess(at, (*Jump).passed))
}

// WallAt returns the wall time of a past moment: what the clock showed, unless that has turned out to be wrong.
func (s *Steady) WallAt(i Instant) int64 {
	if i.Skew == s.Skew && !s.JumpedSince(i.Steady) {
		return i.Wall()
	}
	corrected := s.Time - s.Skew - int64(s.Age(i.Steady))
	if abs(corrected-i.Wall()) < int64(time.Minute) {
		return i.Wall()
	}
	return corrected
}

func abs(n int64) int64 { return max(n, -n) }
