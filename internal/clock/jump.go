package clock

import (
	"math"
	"slices"
	"time"
)

const (
	// smallestJump is the least step of the wall clock that is remembered.
	smallestJump = int64(time.Second)
	// A jump forward beyond largeJump is untrusted until it has lasted for trustDelay: it deletes nothing. One beyond
	// distantJump is held as well: it releases nothing.
	largeJump   = int64(15 * time.Minute)
	distantJump = int64(31 * 24 * time.Hour)
	trustDelay  = int64(5 * time.Minute)
	// behindTime is how long a clock may take to be put right after it has been set back while running. Later, that
	// step counts as having been the correction itself.
	behindTime = int64(24 * time.Hour)
	maxJumps   = 16
)

// Jump is a step of the wall clock, a leap of the steady time, or both.
type Jump struct {
	// At is the steady time just after it. It leapt by Counted.
	At      int64 `json:"At"`
	Counted int64 `json:"Counted,omitempty"`
	// Passed is how much time is believed to have gone by.
	Passed int64 `json:"Passed,omitempty"`
	// Behind is the size of a step back that a step forward may yet undo.
	Behind int64 `json:"Behind,omitempty"`
	// Verified is set if the machine's uptime has confirmed that.
	Verified bool `json:"Witnessed,omitempty"`
	// Undone is how much of Passed a step back has put in question. The same step forward restores it.
	Undone int64 `json:"Undone,omitempty"`
	// Until is the steady time at which Passed becomes trusted, or zero. While it is Held, no leap stands for it.
	Until int64 `json:"Until,omitempty"`
	Held  bool  `json:"Held,omitempty"`
}

func (j *Jump) passed() int64 { return j.Passed }

func (j *Jump) released() int64 {
	if j.Held {
		return 0
	}
	return j.Passed
}

func (j *Jump) trusted() int64 {
	if j.Until != 0 {
		return 0
	}
	return j.Passed
}

// slack is how far two steps may differ, and still be the same one there and back.
func slack(step int64) int64 { return min(step/100, int64(time.Minute)) }

// leap moves the steady time on, and notes that as a jump. No other jump is trusted sooner for it.
func (s *Steady) leap(by int64) *Jump {
	s.origin += by
	s.Time += by
	s.Skew += by
	s.postponeTrust(by)
	s.Jumps = append(s.Jumps, Jump{At: s.Time, Counted: by})
	return &s.Jumps[len(s.Jumps)-1]
}

func (s *Steady) postponeTrust(by int64) {
	for i := range s.Jumps {
		if j := &s.Jumps[i]; j.Until != 0 {
			j.Until += by
		}
	}
}

// separate is a leap that only tells the moments before a jump from those after it. A crash may have left some of the
// former up to a second beyond the stored time.
func (s *Steady) separate() *Jump { return s.leap(int64(time.Second)) }

// stepForward takes a step for the end of earlier steps back as far as it can, and the rest for time gone by.
func (s *Steady) stepForward(step, wall int64, opening bool) {
	// If the machine's start has not moved, nobody has set the clock.
	verified := s.Boot != 0 && abs(s.bootTime(wall)-s.Boot) < min(step/2, int64(time.Minute))
	passed, downtime := step, -1
	if !verified {
		passed, downtime = s.undoStepsBack(step)
	}
	untrusted := !verified && passed > largeJump
	held := untrusted && passed > distantJump
	switch {
	case held:
		s.separate()
	case passed > 0:
		s.leap(passed)
	}
	// A time that is still there on opening again has lasted, but one wild time says little for another.
	if held && opening {
		s.postponeTrust(-trustDelay / 2)
	} else if opening || verified {
		s.postponeTrust(-passed)
	}
	if passed > 0 {
		j := &s.Jumps[len(s.Jumps)-1]
		if downtime >= 0 {
			j = &s.Jumps[downtime]
		}
		j.Passed = passed
		j.Held = held
		j.Verified = verified
		if untrusted {
			j.Until = s.Time + trustDelay
		}
	}
	s.events = append(s.events, Event{
		By: time.Duration(step), Revised: passed < step, untrusted: untrusted, held: held, ordinary: verified || opening && !held,
	})
}

// undoStepsBack returns what is left of a step forward. If that is the downtime which a clock that was behind on opening
// has hidden, it also returns the index of that jump, or else -1.
func (s *Steady) undoStepsBack(step int64) (left int64, downtime int) {
	left, downtime = step, -1
	for i := len(s.Jumps) - 1; i >= 0; i-- {
		j := &s.Jumps[i]
		if j.Undone != 0 && abs(left-j.Undone) <= slack(j.Undone) {
			j.Passed += j.Undone
			left = max(left-j.Undone, 0)
			j.Undone = 0
		}
		exact := abs(left-j.Behind) <= slack(j.Behind)
		likely := left > j.Behind && (j.Behind > distantJump || j.Counted > 0 || s.Time-j.At < behindTime)
		if j.Behind == 0 || !exact && !likely {
			continue
		}
		left = max(left-j.Behind, 0)
		j.Behind = 0
		if j.At == s.opened {
			downtime = i
		}
	}
	return left, downtime
}

// stepBack takes a step for the end of a wrong step forward if there is one to match. Otherwise either the past or the
// present is wrong, and only a later step can tell which.
func (s *Steady) stepBack(step int64, opening bool) {
	s.events = append(s.events, Event{By: -time.Duration(step), Revised: true})
	left := s.undoUntrusted(step)
	if left < smallestJump {
		return
	}
	for i := len(s.Jumps) - 1; i >= 0; i-- {
		// The wrong step may have come with some true downtime.
		if j := &s.Jumps[i]; !j.Verified && j.Passed >= left-slack(left) && j.Passed <= left+left/16 {
			j.Undone = left
			j.Passed -= j.Undone
			return
		}
	}
	if opening {
		s.separate().Behind = left
		s.opened = s.Time
	} else {
		s.leap(0).Behind = left
	}
}

// undoUntrusted takes a step back out of the untrusted jumps, unless it dwarfs them, and returns what is left.
func (s *Steady) undoUntrusted(step int64) (left int64) {
	var untrusted int64
	for i := range s.Jumps {
		untrusted += s.Jumps[i].Passed - s.Jumps[i].trusted()
	}
	left = step
	for i := len(s.Jumps) - 1; i >= 0 && untrusted >= step/2; i-- {
		if j := &s.Jumps[i]; j.Until != 0 {
			undone := min(left, j.Passed)
			j.Passed -= undone
			if undone > 0 && step <= largeJump { // Its reverse would otherwise count at once, for later moments too.
				j.Undone = undone
			}
			left -= undone
		}
	}
	return left
}

// review trusts the jumps that have lasted, and keeps the history short.
func (s *Steady) review() {
	for i := range s.Jumps {
		j := &s.Jumps[i]
		if j.Until == 0 {
			continue
		}
		lasted := j.Until <= s.Time
		if lasted {
			s.events = append(s.events, Event{By: time.Duration(j.Passed), Revised: j.Held, lasted: true, ordinary: !j.Held})
		}
		if lasted || j.Passed <= largeJump {
			j.Until = 0
		}
		if j.Held && (lasted || j.Passed <= distantJump) {
			j.Held = false
			s.leap(j.Passed)
		}
	}
	for dropped := true; dropped && len(s.Jumps) > maxJumps; {
		dropped = s.dropJump()
	}
	s.nextReview, _ = s.NextTrusted()
}

// dropJump forgets the oldest jump that changes nothing. Failing that, it merges the two that have the least time between
// them, since only the moments in there suffer.
func (s *Steady) dropJump() bool {
	plain := slices.IndexFunc(s.Jumps[:maxJumps/2], func(j Jump) bool { return j.Counted == j.Passed && j.Behind == 0 && j.Until == 0 })
	if plain >= 0 {
		s.Jumps = slices.Delete(s.Jumps, plain, plain+1)
		return true
	}
	closest, least := 0, int64(math.MaxInt64)
	for i := 1; i < len(s.Jumps); i++ {
		before, j := &s.Jumps[i-1], &s.Jumps[i]
		if between := j.At - j.Counted - before.At; between < least && before.Until == 0 && j.Until == 0 {
			closest, least = i, between
		}
	}
	if closest == 0 {
		return false
	}
	before, j := &s.Jumps[closest-1], &s.Jumps[closest]
	j.Counted += before.Counted
	j.Passed += before.Passed
	j.Behind += before.Behind
	s.Jumps = slices.Delete(s.Jumps, closest-1, closest)
	return true
}
