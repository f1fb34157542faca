package delivery

import (
	"math"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Repair makes a subscription agree with itself and with a log that has lost messages. Where it does not, it goes back
// to its oldest unfinished message, or to the oldest of all if it cannot tell. Repair returns that message's sequence
// number, and whether the subscription has gone back to it.
func Repair(e *audit.Editor, id keys.ID, log *topiclog.Log) (from uint64, back bool) {
	from, refsExist := uint64(math.MaxUint64), true
	a := Audit{visitRef: func(ref Ref) {
		_, ok := log.Get(ref.Seq())
		from, refsExist = min(from, ref.Seq()), refsExist && ok
	}}
	sound := true
	for key, value := range e.All(keys.Of(id)) {
		_, table, rest, _ := keys.Split(key)
		sound = a.Visit(audit.Entry{Table: table, Key: rest, Value: value}) == nil && sound
	}
	sound = sound && a.Finish(math.MaxUint64) == nil
	end, stored := log.End(), &a.stored
	withinLog := stored.cursor <= end.Seq
	for queue, q := range stored.queues {
		withinLog = withinLog && q.floor <= end.Offset(queue)
	}
	if sound && refsExist && withinLog {
		return 0, false
	}

	cursor := min(stored.cursor, end.Seq)
	from = min(from, cursor)
	if !sound {
		from = 0
	}
	from = firstFrom(log, from)
	floors := log.OffsetsAt(from)
	if sound && stored.Pending() == 0 { // A pull consumer's offsets may lie beyond the cursor.
		for queue := range min(len(floors), len(stored.queues)) {
			floors[queue] = max(floors[queue], min(stored.queues[queue].floor, end.Offset(queue)))
		}
	}
	c := stored.counters
	w := codec.Writer(nil).Uint(from).Int(0).Int(0).Int(c.Delivered).Int(c.Acked).Int(c.Retried).Int(c.DeadLettered).Int(c.Deduplicated)
	w = w.Uint(uint64(len(floors)))
	for _, floor := range floors {
		w = w.Int(floor).Int(0)
	}
	e.DeleteAll(keys.Of(id))
	e.Set(keys.In(id, keys.Progress), w.Uint(0))
	return from, !sound || from < cursor
}

// firstFrom returns the sequence number of the first message at or after seq, or the log's end.
func firstFrom(log *topiclog.Log, seq uint64) uint64 {
	if m, ok := log.Next(seq); ok {
		return m.Seq
	}
	return log.End().Seq
}
