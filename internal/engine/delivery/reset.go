package delivery

import (
	"bytes"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// maxSkipped is the most messages under way whose skipping is noted one by one.
const maxSkipped = 1 << 13

// PendingRefs returns, sorted, the messages under way. It reports false if there are too many for a disposition each.
func (s *State) PendingRefs() ([]Ref, bool) {
	if s.Pending() > maxSkipped {
		return nil, false
	}
	refs := slices.Concat(slices.Collect(maps.Keys(s.active)), s.deferredRefs(0, maxSkipped), s.parkedRefs())
	slices.Sort(refs)
	return refs, true
}

// RestartRetention precedes a Reset or a Destroy. The unfinished messages are about to count as consumed, so their
// retention must start now, and not when the cursor passed them.
func (s *State) RestartRetention() {
	if s.Pending() > 0 {
		s.log.RewindCheckpoints(s.Oldest())
	}
}

// Destroy removes everything that is stored for the subscription.
func (s *State) Destroy() {
	s.erase()
	s.destroyed = true
}

func (s *State) erase() {
	for _, e := range s.active {
		if e.started {
			s.shared.suspects.stop(e)
		}
	}
	s.limits.forget(s)
	s.journal.DeleteRange(keys.Of(s.id), keys.Of(s.id).End())
	s.empty()
}

// Reset forgets all that is under way, and goes on from the given sequence number. In each queue it
// passes over the offsets below the one given.
func (s *State) Reset(cursor uint64, floors []int64) {
	for _, e := range s.active {
		s.revoke(e)
	}
	s.erase()
	s.Begin(cursor, floors)
}

// Begin is Reset for a new subscription.
func (s *State) Begin(cursor uint64, floors []int64) {
	s.cursor = cursor
	s.suspicion = suspicion{}
	for id, floor := range floors {
		s.queue(id).floor = floor
	}
	s.MustSave()
}

// clearing is the rest of a ResetQueue: the messages that were under way in its queue have yet to be forgotten. Until
// then the subscription delivers nothing.
type clearing struct {
	running bool
	queue   int
	below   uint64 // those before it are skipped, and the others come again

	// It goes through the parked, the deferred and the active messages, in that order, since a lane fills up from its parked ones.
	table keys.Table
	from  keys.Key
}

// ResetQueue makes one queue go on from an offset. No message at or above that offset lies before seq. The subscription
// must not be Clearing.
func (s *State) ResetQueue(id int, offset int64, seq uint64) {
	q := s.queue(id)
	s.replayAhead(q)
	q.floor = offset
	s.cursor = min(s.cursor, seq)
	if q.pending > 0 {
		s.clearing = clearing{running: true, queue: id, below: seq}
	}
	s.resetCount()
	s.MustSave()
}

// Clearing reports whether a ResetQueue has left work for Expire.
func (s *State) Clearing() bool { return s.clearing.running }

// clear does a bounded share of that work.
func (s *State) clear() {
	c := &s.clearing
	for goOn := true; goOn && c.running; {
		switch c.table {
		case keys.Parked:
			goOn = s.clearParked()
		case keys.Deferred:
			goOn = s.clearDeferred()
		case keys.Active:
			s.clearActive()
			c.table = 0
			goOn = false
		default:
			for _, l := range s.lanes.changed {
				s.flushParked(l)
			}
			s.clearOn(nil, keys.Parked)
		}
		if s.queue(c.queue).pending == 0 {
			*c = clearing{}
			s.MustSave()
		}
	}
}

// clearOn notes the key at which clearing goes on. Without one it begins the next table, and reports that.
func (s *State) clearOn(key keys.Key, next keys.Table) bool {
	s.clearing.from = key
	if key == nil {
		s.clearing.table, s.clearing.from = next, keys.In(s.id, next)
	}
	return key == nil
}

// clearParked reports whether it has come to the end.
func (s *State) clearParked() bool {
	type segment struct {
		laneKey []byte
		refs    []Ref
	}
	var segments []segment
	var next keys.Key
	table, from := keys.In(s.id, keys.Parked), s.clearing.from
	plan := func() {
		segments, next = nil, nil
		n := 0
		s.journal.Scan(from, table.End(), func(key, value []byte) bool {
			if n >= stepCount {
				next = bytes.Clone(key)
				return false
			}
			r := codec.Read(key[len(table):])
			refs, ok := decodeSegment(key, value)
			if !ok {
				s.journal.Corrupt(key)
			}
			segments = append(segments, segment{bytes.Clone(r.Bytes()), refs})
			n += len(refs)
			return ok
		})
		for _, g := range segments {
			s.findLane(g.laneKey)
		}
	}
	if s.parkedCount() > 0 && !s.journal.InMemory(plan) {
		return false
	}
	for _, g := range segments {
		s.clearSegment(s.lane(g.laneKey), g.refs)
	}
	return s.clearOn(next, keys.Deferred)
}

func (s *State) clearSegment(l *lane, segment []Ref) {
	var others []Ref
	for _, ref := range segment {
		if ref.queue() != s.clearing.queue {
			others = append(others, ref)
			continue
		}
		s.queues[ref.queue()].pending--
		s.finished(ref.Seq())
		s.cleared(ref)
	}
	if len(others) < len(segment) {
		s.replaceSegment(l, segment, others)
	}
}

// clearDeferred reports whether it has come to the end.
func (s *State) clearDeferred() bool {
	var refs []Ref
	var next keys.Key
	from, queue := s.clearing.from, s.clearing.queue
	plan := func() {
		refs, next = nil, nil
		n := 0
		s.journal.Scan(from, keys.In(s.id, keys.Deferred).End(), func(key, _ []byte) bool {
			if n == 4*stepCount || len(refs) == stepCount {
				next = bytes.Clone(key)
				return false
			}
			n++
			if ref := Ref(keys.Last(key)); ref.queue() == queue {
				refs = append(refs, ref)
			}
			return true
		})
		for _, ref := range refs {
			s.previewRefill(s.previewActivate(ref))
		}
	}
	if s.retrying+s.held > 0 && !s.journal.InMemory(plan) {
		return false
	}
	for _, ref := range refs {
		if e := s.activate(ref); e != nil {
			s.forgetEntry(e)
			s.cleared(ref)
		}
	}
	return s.clearOn(next, keys.Active)
}

func (s *State) clearActive() {
	refs := slices.DeleteFunc(slices.Collect(maps.Keys(s.active)), func(ref Ref) bool { return ref.queue() != s.clearing.queue })
	slices.Sort(refs)
	for _, ref := range refs[:min(len(refs), 8*stepCount)] {
		if e := s.active[ref]; e != nil {
			s.forgetEntry(e)
			s.cleared(ref)
		}
	}
}

func (s *State) cleared(ref Ref) {
	if ref.Seq() < s.clearing.below {
		s.SetDisposition(ref.Seq(), Status{Stage: Skipped})
	}
}
