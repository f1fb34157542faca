package engine

import (
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
)

// checkPosition checks a position in a topic, which is nil if it has yet to be created.
func checkPosition(t *topic, name string, p backend.Position) error {
	if p.Kind < 0 || p.Kind > backend.AtOffset {
		return errs.Invalid("position kind %d is unknown", p.Kind)
	} else if p.Kind != backend.AtOffset {
		return nil
	}
	queues, first, next := rules.TopicDefaults(name).Queues, int64(0), int64(0)
	if t != nil {
		queues = t.queueCount()
	}
	if err := checkQueue(name, p.Queue, queues); err != nil {
		return err
	}
	if t != nil {
		first, next = t.log.Start().Offset(p.Queue), t.log.End().Offset(p.Queue)
	}
	if p.Offset < first || p.Offset > next {
		return errs.Invalid("offset %d is outside queue %d of topic %q, which runs from %d to %d", p.Offset, p.Queue, name, first, next)
	}
	return nil
}

func checkQueue(topic string, queue, queues int) error {
	if queue < 0 || queue >= queues {
		return errs.Invalid("topic %q has no queue %d; it has %d queues", topic, queue, queues)
	}
	return nil
}

// clientLead is how far a caller's "now" may be ahead of the broker's.
const clientLead = int64(time.Second)

// checkReset checks a position to which a group is to be moved. One that was left out would repeat all that the topic
// holds, and one in the future would skip it all.
func (t *topic) checkReset(to backend.Position) error {
	now := t.engine.now().Wall()
	switch {
	case to.Kind == 0:
		return errs.Invalid("the position is missing; give Earliest, Latest, a time or an offset")
	case to.Kind == backend.AtTime && to.Time == 0:
		return errs.Invalid("the time is missing; to replay everything, use Earliest")
	case to.Kind == backend.AtTime && to.Time >= now+clientLead:
		return errs.Invalid("the time %s is in the future, since it is %s now; to skip the whole backlog, use Latest", timeText(to.Time), timeText(now))
	}
	return checkPosition(t, t.Name, to)
}

// checkStart checks where a new subscription is to start. It allows for a client's clock more than a reset does, since
// the only backlog that it could skip is not yet the group's.
func (e *core) checkStart(at backend.Position) error {
	if now := e.now().Wall(); at.Kind == backend.AtTime && at.Time >= now+int64(time.Minute) {
		return errs.Invalid("the start %s is in the future, since it is %s now; to start at the end, use Latest", timeText(at.Time), timeText(now))
	}
	return nil
}

func timeText(wall int64) string { return time.Unix(0, wall).UTC().Format(time.RFC3339) }

// locate returns a checked position as a sequence number, and as the lowest offset to read in each
// queue. A position in one queue leaves the others at their start.
func (t *topic) locate(p backend.Position) (seq uint64, floors []int64) {
	switch p.Kind {
	case backend.Latest:
		seq = t.log.End().Seq
	case backend.AtTime:
		t.engine.now() // It takes in any correction of the clock.
		seq = t.log.SeekTime(func(at clock.Instant) bool { return t.engine.steady.WallAt(at) >= p.Time })
	case backend.AtOffset:
		floors = make([]int64, p.Queue+1)
		floors[p.Queue] = p.Offset
		return t.log.SeekOffsets(offsetsOf(floors)), floors
	default:
		return 0, nil
	}
	return seq, t.log.OffsetsAt(seq)
}

// offsetsOf extends a list of offsets with zeros.
func offsetsOf(floors []int64) func(queue int) int64 {
	return func(queue int) int64 {
		if queue >= len(floors) {
			return 0
		}
		return floors[queue]
	}
}

// seek returns the sequence number of the first message at a checked position.
func (t *topic) seek(p backend.Position) uint64 {
	if p.Kind != backend.AtOffset {
		seq, _ := t.locate(p)
		return seq
	}
	return t.seekOffset(backend.QueueOffset{Queue: p.Queue, Offset: p.Offset})
}

func (t *topic) seekOffset(p backend.QueueOffset) uint64 {
	return t.log.SeekOffsets(func(queue int) int64 {
		if queue == p.Queue {
			return p.Offset
		}
		return never
	})
}
