package delivery

import (
	"maps"

	"github.com/pocketmq/mq/internal/engine/topiclog"
)

// Commit does a bounded share of finishing all below the given offsets, by queue, for a subscription that leases nothing.
// It deletes the queues that it is done with. From is Never at first, and then what the last call has returned.
func (s *State) Commit(floors map[int]int64, from uint64) (rest uint64) {
	maps.DeleteFunc(floors, func(id int, floor int64) bool { return floor <= s.queue(id).floor })
	if len(floors) == 0 {
		return from
	}
	acked := s.counters.Acked
	if s.counted > s.cursor || !s.uniform() {
		from = s.commitEach(floors, from)
	} else {
		for id, floor := range floors {
			s.counters.Acked += floor - s.queue(id).floor
			s.queue(id).floor = floor
		}
		clear(floors)
	}
	s.score(acked - s.counters.Acked)
	s.MustSave()
	return from
}

// commitEach looks at each message, to move it from the backlog count to the counters.
func (s *State) commitEach(floors map[int]int64, from uint64) (rest uint64) {
	if from == Never {
		rising := maps.Clone(floors)
		var first uint64
		if !s.journal.InMemory(func() { first = s.seekFloors(rising) }) {
			return Never
		}
		from = first
	}
	from = max(from, s.cursor)
	var m topiclog.Message
	for n := 0; n < scanStep && len(floors) > 0; n++ {
		found, loaded := s.Read(from, &m)
		if !loaded {
			break
		}
		if !found { // The rest has been removed.
			for id, floor := range floors {
				s.queue(id).floor = floor
			}
			clear(floors)
			break
		}
		from = m.Seq + 1
		if floor, rises := floors[m.Queue]; rises {
			s.commitUpTo(m, floor)
			if m.Offset+1 >= floor {
				delete(floors, m.Queue)
			}
		}
	}
	return from
}

func (s *State) commitUpTo(m topiclog.Message, floor int64) {
	q := s.queue(m.Queue)
	if m.Offset < floor && s.awaits(m) {
		s.counters.Acked++
		if m.Seq < s.counted {
			q.ahead--
		}
	}
	q.floor = max(q.floor, min(m.Offset+1, floor))
}

// seekFloors returns a sequence number that no uncommitted message of some queues lies before.
func (s *State) seekFloors(queues map[int]int64) uint64 {
	var committed uint64
	for _, q := range s.queues {
		committed += uint64(q.floor)
	}
	if committed <= s.cursor+activateStep {
		return s.cursor
	}
	return s.log.SeekOffsets(func(id int) int64 {
		if _, ok := queues[id]; ok {
			return s.queue(id).floor
		}
		return Never
	})
}

// Floor returns the offset from which a queue goes on.
func (s *State) Floor(id int) int64 { return s.queue(id).floor }

// Pulled counts deliveries to a pull consumer.
func (s *State) Pulled(n, bytes int) {
	s.counters.Delivered += int64(n)
	s.traffic.deliver(n, bytes)
}

// SentBack counts a failure that a pull consumer has reported.
func (s *State) SentBack(dead bool) {
	s.score(+2) // Its offset is committed too, which counts as an ack.
	if dead {
		s.counters.DeadLettered++
		s.traffic.DeadLettered++
	} else {
		s.counters.Retried++
		s.traffic.Retried++
	}
	s.MustSave()
}
