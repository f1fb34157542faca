package timers

import (
	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// Repair makes the index and totals of a topic's timers agree with those that are left. It returns how many are missing.
func Repair(e *audit.Editor, topic keys.ID) (missing int64) {
	s := New(nil, topic)
	var stored Set
	value, hasTotal := e.Get(s.total)
	stored.decodeTotal(value)
	e.DeleteAll(s.byID)
	for key, value := range e.All(s.byTime) {
		w, ok := record.DecodeWaiting(value)
		if !ok || !Fits(key, value) {
			e.Delete(key)
			continue
		}
		s.countIn(placeOf(key), len(w.Payload))
		e.Set(s.idKey(w.ID(), placeOf(key)), nil)
	}
	if hasTotal || s.count > 0 {
		e.Set(s.total, s.encodeTotal())
	}
	return max(stored.count-s.count, 0)
}

// Fits reports whether a value is the timer that belongs under a key of keys.Timers.
func Fits(key, value []byte) bool {
	w, ok := record.DecodeWaiting(value)
	return ok && len(key) == len(keys.In(0, keys.Timers))+16 && placeOf(key).Due == w.Due
}
