package clock

import "math"

// History is what has to be stored for a steady time to go on in the next run. It is stored as JSON. The zero value is
// that of a clock which has never jumped.
type History struct {
	// Time is the latest steady time, which was ahead of the wall clock by Skew. It is zero before the first run.
	Time int64 `json:"Time"`
	Skew int64 `json:"Skew,omitempty"`
	// Boot is when the machine started, by the wall clock, or zero if that is not known.
	Boot  int64  `json:"Boot,omitempty"`
	Jumps []Jump `json:"Jumps,omitempty"`
}

// Lead returns what to add to a coming wall time to get the steady time at which it is due. It disregards a jump that
// releases nothing yet.
func (h *History) Lead(now Instant) int64 {
	lead := now.Skew
	for i := range h.Jumps {
		lead += h.Jumps[i].Passed - h.Jumps[i].released()
	}
	return lead
}

// Due returns when a wait ends that was set at one steady time to end at another.
func (h *History) Due(set, at int64) int64 { return later(at, h.excess(set, (*Jump).released)) }

// Expiry is Due for what is to be deleted or forgotten then. It disregards every jump that is not trusted yet.
func (h *History) Expiry(set, at int64) int64 { return later(at, h.excess(set, (*Jump).trusted)) }

// Expired returns the latest steady time that is surely at least age before now. It is the inverse of Expiry.
func (h *History) Expired(now, age int64) int64 {
	latest, limit := now-age, now
	for i := len(h.Jumps) - 1; i >= 0 && latest < h.Jumps[i].At; i-- {
		j := &h.Jumps[i]
		latest -= j.Counted - j.trusted()
		limit = j.At - 1
	}
	return min(latest, limit)
}

// JumpedSince reports whether the clock has jumped after a steady time.
func (h *History) JumpedSince(at int64) bool {
	return len(h.Jumps) > 0 && at < h.Jumps[len(h.Jumps)-1].At
}

// NextTrusted returns the steady time at which the first untrusted jump becomes trusted, if there is one.
func (h *History) NextTrusted() (at int64, ok bool) {
	at = math.MaxInt64
	for i := range h.Jumps {
		if until := h.Jumps[i].Until; until != 0 {
			at = min(at, until)
		}
	}
	return at, at != math.MaxInt64
}

// excess returns how much further the steady time has leapt since a moment than time has passed.
func (h *History) excess(since int64, passed func(*Jump) int64) (sum int64) {
	for i := len(h.Jumps) - 1; i >= 0 && since < h.Jumps[i].At; i-- {
		sum += h.Jumps[i].Counted - passed(&h.Jumps[i])
	}
	return sum
}

// later adds without overflow.
func later(at, by int64) int64 { return at + min(by, math.MaxInt64-at) }
