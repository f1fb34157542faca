package delivery

import (
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

type phase uint8

const (
	waiting phase = iota // behind the head of its lane, or between two other phases
	ready
	lined // it is ready, and has been sorted into a line of its class
	leased
	awaitingDuplicate // a message with the same content is leased
	paused            // it heads a lane that is paused
	deadPending       // its dead letter has been put off
)

// history is what is stored of a message that has more to it than being unfinished.
type history struct {
	attempts  int    // failed so far
	crashes   int    // times in a row that the process died while its handler ran
	started   bool   // its handler runs, so a crash would count against it
	exhausted bool   // it has had its last attempt, but is no dead letter yet
	token     uint64 // of the lease; stored only for a timed one
	reason    string // of the last failure
	deadline
}

// deadline is the end of a timed lease, or of a wait for the next delivery. The zero value is none.
type deadline struct {
	due int64
	// It was set at the steady time since, to last for wait. Both are zero if that is not known.
	since, wait int64
	lineKey     string // where it stands in keys.Lines, if due is queued
}

func (s *State) after(wait int64) deadline {
	now := s.now()
	return deadline{due: now + wait, since: now, wait: wait}
}

// dueOf returns when a deadline is really due, which is later than it says if the clock has jumped forward in error.
func (s *State) dueOf(d deadline) int64 {
	if d.since == 0 {
		return d.due
	}
	return max(d.due, s.shared.Clock.Due(d.since, d.since+d.wait))
}

func (h *history) encode(lane string) []byte {
	w := make(codec.Writer, 0, 48+len(h.reason)+len(lane))
	w = w.Int(int64(h.attempts)).Int(int64(h.crashes)).Bool(h.started).Bool(h.exhausted).Int(h.due).Uint(h.token).Text(h.reason).Text(lane)
	if h.due == queued {
		return w.Text(h.lineKey)
	}
	if h.since != 0 {
		w = w.Int(h.due - h.since).Int(h.wait)
	}
	return w
}

func decodeHistory(value []byte) (h history, lane string, ok bool) {
	r := codec.Read(value)
	h.attempts, h.crashes, h.started, h.exhausted = int(r.Int()), int(r.Int()), r.Bool(), r.Bool()
	h.due, h.token, h.reason, lane = r.Int(), r.Uint(), r.Text(), r.Text()
	if h.due == queued {
		h.lineKey = r.Text()
	} else if len(r.Rest()) > 0 {
		h.since, h.wait = h.due-r.Int(), r.Int()
	}
	return h, lane, r.OK()
}

// entry is an active message.
type entry struct {
	history
	ref       Ref
	phase     phase
	reloaded  bool   // it has come back from the store
	retry     bool   // it has come back from a consumer, and so waits in State.retries when it is ready
	original  bool   // it is known not to be a copy from a redrive
	unused    bool   // it was leased, and came back unseen
	suspect   bool   // its last holder died
	freeRetry bool   // its lease has lasted through an outage, so a failure spends no attempt
	keepsLane bool   // as its last Request has asked
	size      uint32 // of the payload, while an untimed lease has yet to count as Traffic
	holder    uint64
	dedup     *duplicateSet // while it is leased, if it can have duplicates

	class      *class  // nil until it has been sorted
	place      uint64  // in its line
	passedOver uint8   // that of the State before its turn
	priority   uint8   // while it is leased
	saves      uint8   // how often the progress record has held a lease of it
	tenant     *tenant // against whose limits its lease counts

	lane     *lane
	links    [2]links // by chain
	inlineAt int      // index in State.inline, or -1 if it has a key
	heapAt   int      // index in State.timed or in its line, while it is there
}

func (e *entry) laneKey() string {
	if e.lane == nil {
		return ""
	}
	return e.lane.key
}

func (s *State) newEntry(ref Ref) *entry {
	var e *entry
	if spare := s.shared.spare; len(spare) > 0 {
		e, s.shared.spare = spare[len(spare)-1], spare[:len(spare)-1]
	} else {
		e = new(entry)
	}
	e.ref = ref
	s.active[ref] = e
	s.addInline(e)
	return e
}

// discard removes an entry that is waiting from memory, and from the store.
func (s *State) discard(e *entry) {
	if e.lane != nil {
		e.lane.unlink(inLane, e)
	}
	if e.inlineAt >= 0 {
		s.removeInline(e)
	} else {
		s.remove(s.key(keys.Active, e.ref))
	}
	if c := e.class; c != nil {
		c.members--
		s.release(c)
	}
	delete(s.active, e.ref)
	*e = entry{}
	if len(s.shared.spare) < maxSpare {
		s.shared.spare = append(s.shared.spare, e)
	}
}

func (s *State) addInline(e *entry) {
	e.inlineAt = len(s.inline)
	s.inline = append(s.inline, e)
}

func (s *State) removeInline(e *entry) {
	last := s.inline[len(s.inline)-1]
	s.inline[e.inlineAt], last.inlineAt = last, e.inlineAt
	s.inline[len(s.inline)-1] = nil
	s.inline = s.inline[:len(s.inline)-1]
	e.inlineAt = -1
}

// stored returns the part of an entry's history that outlasts the process.
func (e *entry) stored() history {
	h := e.history
	if h.due == 0 {
		h.token = 0
	}
	return h
}

func (h *history) timedLease() bool { return h.token != 0 && h.due != 0 }

// onlyLease reports whether a stored history is a timed lease and nothing else.
func (h *history) onlyLease() bool {
	return h.timedLease() && *h == history{token: h.token, deadline: h.deadline}
}

// persist brings the store in line with an entry's history.
func (s *State) persist(e *entry) {
	switch h := e.stored(); {
	case e.inlineAt >= 0 && len(s.inline) <= maxInlineLeases && h.onlyLease():
		s.MustSave()
	case h != history{}:
		s.storeUnderKey(e)
	case e.inlineAt < 0:
		s.remove(s.key(keys.Active, e.ref))
		s.addInline(e)
	}
}

// storeUnderKey writes an entry under a key of its own.
func (s *State) storeUnderKey(e *entry) {
	if e.inlineAt >= 0 {
		s.removeInline(e)
	}
	h := e.stored()
	s.set(s.key(keys.Active, e.ref), h.encode(e.laneKey()))
}
