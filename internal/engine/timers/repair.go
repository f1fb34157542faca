package timers

import (
	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// Repair makes the index and totals of a topic's timers agree with those that are left. It returns how many are missing.
func Repair(e *audit.Editor, topic keys.ID) (missing int64) {
	s := Set{byTime: keys.In(topic, keys.Timers), byID: keys.In(topic, keys.TimerIDs), total: keys.In(topic, keys.TimerTotal)}
	var stored Set
	value, hasTotal := e.Get(s.total)
	stored.decodeTotal(value)
	e.DeleteAll(s.byID)
	s.head.Due = Never
	for key, value := range e.All(s.byTime) {
		w, ok := record.DecodeWaiting(value)
		if !ok || !Fits(key, value) {
			e.Delete(key)
			continue
		}
		if s.count == 0 {
			s.head = placeOf(key)
		}
		s.count, s.bytes = s.count+1, s.bytes+int64(len(w.Payload))
		e.Set(s.idKey(w.ID(), placeOf(key)), nil)
	}
	if hasTotal || s.count > 0 {
		e.Set(s.total, codec.Writer(nil).Int(s.count).Int(s.bytes).Int(s.head.Due).Uint(s.head.Serial))
	}
	return max(stored.count-s.count, 0)
}

// Fits reports whether a value is the timer that belongs under a key of keys.Timers.
func Fits(key, value []byte) bool {
	w, ok := record.DecodeWaiting(value)
	return ok && len(key) == len(keys.In(0, keys.Timers))+16 && placeOf(key).Due == w.Due
}
