package delivery

import (
	"slices"

	"github.com/pocketmq/mq/internal/engine/topiclog"
)

// Forget finishes a message without a delivery, and reports whether it was unfinished. If the cursor has
// yet to reach it, it must be removed from the log at once.
func (s *State) Forget(m topiclog.Message) bool {
	if s.passed(m) {
		return s.forgetPending(m)
	}
	if s.clearing.running {
		s.forgetPending(m)
	}
	wanted := s.Takes(m)
	if wanted && m.Seq < s.counted {
		s.queue(m.Queue).ahead--
	}
	return wanted
}

func (s *State) forgetPending(m topiclog.Message) bool {
	if s.queue(m.Queue).pending == 0 {
		return false
	}
	e := s.active[RefOf(m)]
	if e == nil && s.retrying+s.held > 0 {
		e = s.activate(RefOf(m))
	}
	if e == nil {
		return s.parkedCount() > 0 && s.forgetParked(m)
	}
	s.forgetEntry(e)
	return true
}

func (s *State) forgetEntry(e *entry) {
	switch e.phase {
	case leased:
		s.report.Revoked = true
		s.revoke(e)
		s.unlease(e)
	case ready, lined:
		s.unready(e)
	case deadPending:
		s.deadPending.remove(e)
	}
	s.finish(e)
	s.MustSave()
}

func (s *State) forgetParked(m topiclog.Message) bool {
	finder := parkedFinder{}
	l := s.findParked(finder, m)
	if l == nil {
		return false
	}
	if i, unflushed := slices.BinarySearch(l.unflushed, RefOf(m)); unflushed {
		l.unflushed = slices.Delete(l.unflushed, i, i+1)
		l.parked--
	} else {
		i, _ = slices.BinarySearch(finder[l], RefOf(m))
		s.replaceSegment(l, finder[l], slices.Concat(finder[l][:i], finder[l][i+1:]))
	}
	s.queues[m.Queue].pending--
	s.finished(m.Seq)
	s.MustSave()
	return true
}

// PreviewForget is the preview of Forget and Removed, for messages that are in order.
func (s *State) PreviewForget(ms []topiclog.Message) {
	needed := make([]bool, len(ms))
	s.MarkNeeded(ms, needed)
	s.previewRemoved(ms)
	if s.Pending() == int64(len(s.active)) {
		return
	}
	var lanes []*lane
	for i, m := range ms {
		var l *lane
		if e := s.active[RefOf(m)]; e != nil {
			l = e.lane
		} else if needed[i] && s.retrying+s.held > 0 {
			l = s.previewActivate(RefOf(m))
		}
		if l != nil && l.parked > 0 && !slices.Contains(lanes, l) {
			lanes = append(lanes, l)
			s.previewRefill(l)
		}
	}
}
