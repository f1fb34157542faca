package delivery

import (
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
)

// scan moves the cursor until it has passed a message that can be leased.
func (s *State) scan(budget *int) *entry {
	if s.waitsForRoom() {
		return nil
	}
	for ; *budget > 0; *budget-- {
		found, loaded := s.peek(&s.current)
		if !loaded || found && (s.evicted || s.gaps > 0) && !s.laneLoaded(&s.current) {
			*budget = -1
			break
		}
		if !found {
			break
		}
		if pending := s.pass(&s.current); !pending {
			continue
		}
		if e := s.admit(&s.current); e != nil {
			return e
		}
	}
	return nil
}

// peek reads the message at the cursor, if that is in memory.
func (s *State) peek(m *topiclog.Message) (found, loaded bool) {
	found, loaded = s.Read(s.cursor, m)
	if !loaded {
		return false, false
	}
	next, barrier := s.log.End().Seq, s.barrier()
	if found {
		next = m.Seq
	}
	if to := min(next, barrier); to > s.cursor {
		s.crossGap(to)
	}
	return found && next < barrier, true
}

// crossGap moves the cursor over messages that the log no longer holds.
func (s *State) crossGap(to uint64) {
	s.cursor = to
	if to > s.log.Start().Seq {
		for id, offset := range s.log.TallyAt(to).Offsets {
			s.queue(id).floor = max(s.queue(id).floor, offset)
		}
	}
}

// pass moves the cursor over m, and reports whether that has made m pending.
func (s *State) pass(m *topiclog.Message) bool {
	q := s.queue(m.Queue)
	skipped := m.Offset < q.floor
	taken := !skipped && m.Seq < s.frontier && s.takenAhead(m)
	s.cursor = m.Seq + 1
	q.floor = max(q.floor, m.Offset+1)
	if taken {
		q.early--
		s.unsaved = max(s.unsaved, 1)
		return false
	}
	if s.gaps > 0 {
		s.trackGap(m, noGap)
	}
	if skipped {
		s.ignore(m)
		return false
	}
	return s.take(m, q)
}

// take makes a message pending if the subscription wants it, and reports that. Admit has to follow.
func (s *State) take(m *topiclog.Message, q *queue) bool {
	wanted := s.wantsAll && !m.Payload.Has(record.OnlyFor) || s.Takes(*m)
	if m.Seq < s.refilterBelow && wanted != s.host.WantedOnRecord(*m) {
		s.correctRecord(m.Seq, wanted)
	}
	if !wanted {
		if m.Payload.Has(record.OnlyFor) && s.Wants(m.Payload) {
			s.SetDisposition(m.Seq, Status{Stage: Unwanted}) // The replay has delivered it, which may be forgotten.
		}
		s.ignore(m)
		return false
	}
	q.pending++
	if m.Seq < s.counted {
		q.ahead--
	}
	s.tookClassed = s.tookClassed || m.Payload.Has(record.Class)
	return true
}

func (s *State) ignore(m *topiclog.Message) {
	s.finished(m.Seq)
	s.refillBehindGap()
}

// SkipUnwanted moves the cursor over a bounded number of messages that are not for this subscription, and reports
// whether there may be more. It stops at one that only the filters rule out, if that was stored after the steady time
// limit. Kept is then that message's time, and otherwise Never.
func (s *State) SkipUnwanted(limit int64) (more bool, kept int64) {
	if s.clearing.running || s.awaitsKnown() {
		return false, Never
	}
	var m topiclog.Message
	for range scanStep {
		found, loaded := s.peek(&m)
		if !found || s.awaits(m) {
			return !loaded, Never
		}
		if s.gaps > 0 && !s.laneLoaded(&m) {
			return true, Never
		}
		if m.At().Steady > limit && !s.passed(m) && !m.Payload.Has(record.OnlyFor) {
			return false, m.At().Steady
		}
		s.pass(&m)
	}
	return true, Never
}

// awaitsKnown reports whether the message at the cursor is sure to be awaited, without reading it.
func (s *State) awaitsKnown() bool {
	if !s.uniform() || s.cursor == s.log.End().Seq || s.cursor < s.frontier {
		return false
	}
	var passed uint64
	for id := range s.log.End().Offsets {
		passed += uint64(max(s.queue(id).floor, s.log.Start().Offset(id)))
	}
	return passed == s.cursor
}
