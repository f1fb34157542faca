package timers

import (
	"cmp"
	"errors"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// Audit checks that the stored timers of one topic agree with their index and totals. The zero value is ready.
type Audit struct {
	stored, found Set // only their totals
	byTime, byID  audit.Sum[placed]
}

type placed struct {
	id    record.ID
	place Place
}

func placeOf(key []byte) Place {
	due, serial := keys.LastTwo(key)
	return Place{int64(due), serial}
}

// Visit takes the next entry, in key order.
func (a *Audit) Visit(e audit.Entry) error {
	switch e.Table {
	case keys.Timers:
		w, ok := record.DecodeWaiting(e.Value)
		if !ok || len(e.Key) != 16 || placeOf(e.Key).Due != w.Due {
			return audit.Malformed("a delayed message")
		}
		if a.found.count == 0 {
			a.found.head = placeOf(e.Key)
		}
		a.found.countIn(placeOf(e.Key), len(w.Payload))
		a.byTime.Add(placed{w.ID(), placeOf(e.Key)})
	case keys.TimerIDs:
		if len(e.Key) != len(record.ID{})+16 || len(e.Value) > 0 {
			return audit.Malformed("the index of delayed messages")
		}
		a.byID.Add(placed{record.ID(e.Key), placeOf(e.Key)})
	case keys.TimerTotal:
		if len(e.Key) > 0 || !a.stored.decodeTotal(e.Value) {
			return audit.Malformed("the total of delayed messages")
		}
	default:
		return audit.ErrNoTable
	}
	return nil
}

// Finish compares the totals, after the last entry.
func (a *Audit) Finish() error {
	err := cmp.Or(audit.Equal("delayed messages", a.found.count, a.stored.count), audit.Equal("bytes of delayed messages", a.found.bytes, a.stored.bytes))
	switch {
	case err != nil:
		return err
	case a.byTime != a.byID:
		return errors.New("the delayed messages disagree with their index")
	case a.found.count > 0 && a.found.head.before(a.stored.head):
		return errors.New("a delayed message lies before the one that is noted as the first")
	}
	return nil
}

// Count returns the number of timers.
func (a *Audit) Count() int64 { return a.found.count }
