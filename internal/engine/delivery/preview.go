package delivery

import (
	"slices"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// A step that would have to read the store stops early instead, and leaves the journal a failed probe. A change that
// cannot stop has a preview, which makes its reads and changes nothing.

// loaded reports whether an unfinished message is in memory.
func (s *State) loaded(ref Ref) bool {
	return s.log.Cached(ref.Seq()) || s.journal.Probe(func() { s.log.Get(ref.Seq()) })
}

// Read gets the first message from seq on, unless it or what decides whether to take it up is not in memory.
func (s *State) Read(seq uint64, m *topiclog.Message) (found, loaded bool) {
	if !s.log.Loaded(seq) {
		return false, false
	}
	found = s.log.ReadNext(seq, m)
	if found && m.Payload.Has(record.OnlyFor) {
		redriven := *m
		return true, s.journal.Probe(func() { s.Takes(redriven) })
	}
	return found, true
}

// laneLoaded reports whether the lane of a message that is about to be taken up is in memory.
func (s *State) laneLoaded(m *topiclog.Message) bool {
	if s.gaps > 0 {
		return s.gapLoaded(*m)
	}
	key := laneKey(s.policy.Order, *m)
	return len(key) == 0 || !s.evicted || s.byKey[string(key)] != nil || s.journal.Probe(func() { s.findLane(key) })
}

// runLoaded reports whether the first n messages of a lane are in memory, or as many as fill a page.
func (s *State) runLoaded(l *lane, n int) bool {
	return l.len == 1 && l.parked == 0 || s.journal.Probe(func() {
		var refs []Ref
		for e := l.first; e != nil && len(refs) < n; e = e.after() {
			refs = append(refs, e.ref)
		}
		if len(refs) < n && l.parked > int64(len(l.unflushed)) {
			refs = append(refs, slices.Concat(s.readSegments(l, 0, max(n, maxLaneActive))...)...)
		}
		refs = append(refs, l.unflushed...)
		s.messages(refs[:min(n, len(refs))])
	})
}

func (s *State) previewActivate(ref Ref) *lane {
	value, _ := s.journal.Get(s.key(keys.Deferred, ref))
	_, laneKey, _ := decodeHistory(value)
	return s.findLane([]byte(laneKey))
}

func (s *State) previewRefill(l *lane) {
	if l != nil && l.parked > int64(len(l.unflushed)) {
		s.readSegments(l, 0, maxLaneActive)
	}
}

// AckMayRead is false if no ack needs a preview.
func (s *State) AckMayRead() bool { return s.leasedCopy || s.parkedCount() > 0 }

// SettleMayRead is false if a Settle needs no preview.
func (s *State) SettleMayRead(ref Ref, v Verdict) bool {
	message, lane := s.settleReads(ref, v)
	return message || lane != nil
}

// PreviewSettle is the preview of Settle.
func (s *State) PreviewSettle(ref Ref, v Verdict) {
	message, lane := s.settleReads(ref, v)
	if message {
		s.log.Get(ref.Seq())
	}
	if message && v == Ack {
		s.originals(ref.Seq())
	}
	s.previewRefill(lane)
}

// settleReads returns whether Settle reads the message, and the lane that it fills up from the store.
func (s *State) settleReads(ref Ref, v Verdict) (message bool, refilled *lane) {
	e := s.active[ref]
	if e == nil {
		return false, nil
	}
	last := v == Dead || (v == Retry || v == RetryAfter) && e.attempts+1 >= s.policy.MaxAttempts
	if (last || v == Ack) && e.lane != nil && e.lane.parked > 0 && e.after() == nil {
		refilled = e.lane
	}
	return last || v == Ack && !e.original, refilled
}
