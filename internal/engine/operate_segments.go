package engine

import (
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
)

// An ack leaves no record of its own. So a message behind a subscription's position counts as acked, unless the
// subscription's segments or the message's disposition say otherwise.

// maxSegments bounds a subscription's definition.
const maxSegments = 64

func (s *subscription) floors() []int64 {
	floors := make([]int64, s.topic.queueCount())
	for queue := range floors {
		floors[queue] = s.Floor(queue)
	}
	return floors
}

// endSegment notes how the subscription has come to where it is. It also forgets the segments that hold no message.
func (s *subscription) endSegment(last stored.Segment) {
	if s.def.Broadcast {
		return
	}
	last.Replay = s.def.Replay
	var start []int64
	if s.topic.log.Oldest() >= s.topic.log.Start().Seq {
		start = s.topic.log.Start().Offsets
	}
	var kept []stored.Segment
	for _, g := range append(s.def.Segments, last) {
		if !exceeds(g.End, start) {
			continue
		}
		if n := len(kept); n > 0 && g.Filters == nil && kept[n-1].Filters == nil {
			kept = kept[:n-1]
		}
		kept = append(kept, g)
		start = g.End
	}
	if len(kept) > maxSegments {
		kept = mergeSegments(kept)
	}
	s.def.Segments = kept
}

// mergeSegments makes one of the oldest two neighbours that have the same filters. Failing that, the first two count as
// skipped.
func mergeSegments(segments []stored.Segment) []stored.Segment {
	for i := 1; i < len(segments); i++ {
		if slices.Equal(segments[i-1].Filters, segments[i].Filters) {
			segments[i-1].End = segments[i].End
			return slices.Delete(segments, i, i+1)
		}
	}
	segments[1].Filters = nil
	return segments[1:]
}

// exceeds reports whether any queue's offset is above another list's.
func exceeds(offsets, others []int64) bool {
	for queue, offset := range offsets {
		if offset > offsetsOf(others)(queue) {
			return true
		}
	}
	return false
}

// cutSegments takes all from the given offsets on out of the segments.
func (s *subscription) cutSegments(offsets []int64) {
	for _, g := range s.def.Segments {
		for queue := range g.End {
			g.End[queue] = min(g.End[queue], offsetsOf(offsets)(queue))
		}
	}
}

// reached returns, for each queue, the offset from which on no message has been taken up.
func (s *subscription) reached() []int64 {
	offsets := s.floors()
	if s.Frontier() > s.Cursor() {
		for queue, offset := range s.topic.log.TallyAt(s.Frontier()).Offsets {
			offsets[queue] = max(offsets[queue], offset)
		}
	}
	return offsets
}

// allQueues stands for them in a move.
const allQueues = -1

// move calls jump, which changes the subscription's position in one queue or all, and notes what that skips and repeats.
func (s *subscription) move(queue int, jump func()) {
	reached := s.reached()
	limits := func() []int64 { // In a queue that moves, nobody will know what was taken up beyond the floor.
		offsets := s.floors()
		for other := range offsets {
			if queue != allQueues && other != queue {
				offsets[other] = reached[other]
			}
		}
		return offsets
	}
	if s.Frontier() > s.Cursor() {
		s.cutSegments(limits())
	}
	s.endSegment(stored.Segment{End: limits(), Filters: s.filters.sources()})
	jump()
	s.engine.delivering.revocations.Add(1)
	s.topic.endWaits(s)
	s.cutSegments(limits())
	s.endSegment(stored.Segment{End: s.floors()})
	s.forgetEndedFilters()
	s.closeGate()
	for _, m := range s.members {
		m.lateCommit = nil
	}
	s.def.Replay = stored.Replay{Count: s.def.Replay.Count + 1, LogEnd: s.topic.log.Appended().Seq}
	s.saveDef()
	s.topic.log.RewindCheckpoints(s.Cursor())
	s.topic.log.ResetCommitted()
	s.changed()
}

// segmentOf returns the segment in which a message was passed, or nil for the present one.
func (s *subscription) segmentOf(m topiclog.Message) *stored.Segment {
	for i := range s.def.Segments {
		if g := &s.def.Segments[i]; m.Offset < offsetsOf(g.End)(m.Queue) {
			return g
		}
	}
	return nil
}

// howPassed returns what the subscription made of a message as it passed it, which is Done if it took it up, and in which
// replay.
func (s *subscription) howPassed(m topiclog.Message) (delivery.Stage, stored.Replay) {
	g := s.segmentOf(m)
	wanted, during := s.Wants(m.Payload), s.def.Replay
	if g != nil {
		during = g.Replay
	}
	if g != nil && g.Filters != nil && !m.Payload.Has(record.OnlyFor) {
		wanted = slices.ContainsFunc(g.Filters, func(source backend.Filter) bool {
			f, err := rules.Compile(source)
			return err == nil && f.Match(m.Payload)
		})
	}
	switch {
	case !wanted:
		return delivery.Unwanted, during
	case g != nil && g.Filters == nil:
		return delivery.Skipped, during
	}
	return delivery.Done, during
}

func (s *subscription) WantedOnRecord(m topiclog.Message) bool {
	if s.segmentOf(m) == nil || m.Payload.Has(record.OnlyFor) {
		return s.Takes(m)
	}
	stage, _ := s.howPassed(m)
	return stage != delivery.Unwanted
}

func (s *subscription) Replays(redriven topiclog.Message) bool {
	if redriven.Seq >= s.def.Replay.LogEnd {
		return false
	}
	return slices.ContainsFunc(s.topic.log.FindID(s.topic.log.ID(redriven)), func(m topiclog.Message) bool {
		stage, during := s.howPassed(m)
		return m.Seq < redriven.Seq && stage == delivery.Done && during.LogEnd > redriven.Seq
	})
}
