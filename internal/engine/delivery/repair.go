package delivery

import (
	"math"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Repair makes a subscription agree with itself and with a log that has lost messages. Where it does not, it goes back
// to its oldest unfinished message, or to the oldest of all if it cannot tell. Repair returns that message's sequence
// number, and whether the subscription has gone back to it.
func Repair(e *audit.Editor, id keys.ID, log *topiclog.Log) (from uint64, back bool) {
	from, refsExist := uint64(math.MaxUint64), true
	a := Audit{visitRef: func(ref Ref) {
		_, ok := log.Get(ref.Seq())
		from = min(from, ref.Seq())
		refsExist = refsExist && ok
	}}
	sound := true
	for key, value := range e.All(keys.Of(id)) {
		_, table, rest, _ := keys.Split(key)
		err := a.Visit(audit.Entry{Table: table, Key: rest, Value: value})
		sound = sound && err == nil
	}
	sound = sound && a.Finish(math.MaxUint64) == nil
	end, stored := log.End(), &a.stored
	withinLog := max(stored.cursor, stored.frontier) <= end.Seq
	for queue, q := range stored.queues {
		withinLog = withinLog && q.floor <= end.Offset(queue)
	}
	if sound && refsExist && withinLog && stored.countsEarly(log) {
		return 0, false
	}

	cursor := min(stored.cursor, end.Seq)
	from = min(from, cursor)
	if !sound {
		from = 0
	}
	first, ok := log.Next(from)
	from = end.Seq
	if ok {
		from = first.Seq
	}
	floors := log.OffsetsAt(from)
	if sound && stored.Pending() == 0 { // A pull consumer's offsets may lie beyond the cursor.
		for queue := range min(len(floors), len(stored.queues)) {
			floors[queue] = max(floors[queue], min(stored.queues[queue].floor, end.Offset(queue)))
		}
	}
	repaired := State{cursor: from, counters: stored.counters}
	for queue, floor := range floors {
		repaired.queue(queue).floor = floor
	}
	e.DeleteAll(keys.Of(id))
	e.Set(keys.In(id, keys.Progress), repaired.encodeProgress())
	return from, !sound || from < cursor || stored.frontier > cursor
}

// countsEarly reports whether the classes have taken as many messages up ahead of the cursor as the queues have counted. Without its
// record, a class would seem to have taken up all.
func (s *State) countsEarly(log *topiclog.Log) bool {
	early := map[int]int64{}
	for m := range log.Between(s.cursor, s.frontier) {
		if m.Offset >= s.queue(m.Queue).floor && s.takenAhead(&m) {
			early[m.Queue]++
		}
	}
	for id, q := range s.queues {
		if q.early != early[id] {
			return false
		}
	}
	return true
}
