package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// note adds an event to the history of a message, if the topic is traced. By default it happens now.
func (t *topic) note(seq uint64, event mqtype.TraceEvent) {
	if !t.Config.Trace {
		return
	}
	if event.At.IsZero() {
		event.At = time.Unix(0, t.engine.now().Wall())
	}
	t.log.AddEvent(seq, t.engine.nextSerial(), record.EncodeEvent(event))
}

// noteLast is note for the message that has just been appended.
func (t *topic) noteLast(event mqtype.TraceEvent) { t.note(t.log.Appended().Seq-1, event) }

// historyOf returns what has happened to a delayed or half message before it enters its queue.
func historyOf(w *record.Waiting) []mqtype.TraceEvent {
	if w.CommittedAt == 0 {
		return []mqtype.TraceEvent{{Kind: mqtype.TraceStored, At: backend.TimeOf(w.SentAt)}}
	}
	return []mqtype.TraceEvent{{Kind: mqtype.TracePrepared, At: backend.TimeOf(w.SentAt)}, {Kind: mqtype.TraceCommitted, At: backend.TimeOf(w.CommittedAt)}}
}

func (op *operating) Trace(ctx context.Context, topic string, id record.ID) (events []mqtype.TraceEvent, err error) {
	err = op.withMessage(ctx, topic, id, nil, func(f found) { events = f.history() })
	return events, err
}

// history returns the trace events of all copies, in order.
func (f found) history() (events []mqtype.TraceEvent) {
	if f.timer != nil && f.topic.Config.Trace {
		events = historyOf(f.timer)
	}
	bySerial := map[uint64]mqtype.TraceEvent{}
	for _, m := range f.copies {
		f.topic.log.Events(m.Seq, func(serial uint64, value []byte) {
			event, ok := record.DecodeEvent(value)
			bySerial[serial] = event
			if !ok {
				f.topic.engine.journal.Corrupt(keys.In(f.topic.ID, keys.Trace).Two(m.Seq, serial))
			}
		})
	}
	for _, serial := range slices.Sorted(maps.Keys(bySerial)) {
		events = append(events, bySerial[serial])
	}
	return events
}
