package delivery

import "github.com/pocketmq/mq/internal/engine/topiclog"

// LaneLength returns the number of a message group's pending messages.
func (s *State) LaneLength(group []byte) int64 {
	l := s.findLane(group)
	if l == nil {
		return 0
	}
	n := int64(l.hot) + l.parked
	if l.blocked {
		n++
	}
	if s.overflown {
		s.laneChanged(l) // so that Save evicts it again, if findLane had to load it
		s.host.MustSave()
	}
	return n
}

// Cold returns up to limit messages that wait for a retry or are held, from a sequence number on.
func (s *State) Cold(from uint64, limit int) []topiclog.Message {
	return s.messages(s.coldRefs(from, limit))
}

func (s *State) coldRefs(from uint64, limit int) (refs []Ref) {
	s.eachCold(from, s.log.End().Seq, func(ref Ref) bool {
		refs = append(refs, ref)
		return len(refs) < limit
	})
	return refs
}

// messages returns the first of them, up to about a megabyte.
func (s *State) messages(refs []Ref) []topiclog.Message {
	seqs := make([]uint64, len(refs))
	for i, ref := range refs {
		seqs[i] = ref.Seq()
	}
	return s.log.GetAll(seqs)
}
