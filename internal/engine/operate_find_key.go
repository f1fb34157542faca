package engine

import (
	"math"

	"github.com/pocketmq/mq/internal/engine/timers"
	"github.com/pocketmq/mq/internal/format/record"
)

// The stages of a search by key. Only the log has an index of keys, so the timers are read one by one. A message that
// falls due before that reading has come to it lies beyond where the log ended at first, and the last stage finds it there.
const (
	searchQueued = iota
	searchDelayed
	searchReleased
	// searchQueuedOnly is searchQueued when no stage has to follow.
	searchQueuedOnly
)

func (p *page) beginSearch() {
	t := p.topic
	p.Low, p.High = 0, t.log.End().Seq
	p.EndSeq, p.EndSerial = p.High, t.engine.serial
	if t.engine.view { // Another engine has numbered its timers.
		p.EndSerial = math.MaxUint64
	}
	if !p.AlsoDelayed || t.timers.Count() == 0 && !t.unconfirmed {
		p.Stage = searchQueuedOnly
	}
}

// search takes one step, which stays within one stage.
func (p *page) search() error {
	switch {
	case p.Stage == searchQueuedOnly || !p.AlsoDelayed:
		p.Done = p.searchLog(0)
	case p.Stage == searchQueued:
		if p.searchLog(0) {
			p.Stage, p.Low, p.High = searchDelayed, 0, 0
		}
	case p.Stage == searchDelayed:
		if p.searchTimers() {
			p.Stage, p.Low, p.High = searchReleased, p.EndSeq, 0
		}
	default:
		if p.High == 0 { // The step before has waited until all that was released is confirmed.
			p.High = p.topic.log.End().Seq
		}
		p.Done = p.searchLog(record.MovedID)
	}
	return nil
}

// searchLog adds the next messages with the key and with the field, if one is given. It reports whether it has come to the end.
func (p *page) searchLog(field record.Field) (ended bool) {
	found, more := p.topic.log.FindKey(p.Key, p.Low, keyPageLength)
	for _, m := range found {
		if m.Seq >= p.High {
			return true
		}
		if field == 0 || m.Payload.Has(field) {
			p.records = append(p.records, p.topic.record(m))
		}
		p.Low = m.Seq + 1
	}
	return !more
}

// searchTimers adds the next delayed messages with the key, but none that was sent or rescheduled since the search began.
// It reports whether it has come to the end.
func (p *page) searchTimers() (ended bool) {
	ended = true
	p.topic.timers.Scan(timers.Place{Due: int64(p.Low), Serial: p.High}, func(t *timers.Timer) bool {
		p.Low, p.High = uint64(t.Due), t.Place.Serial+1
		if t.Place.Serial <= p.EndSerial && hasKey(t.Payload, p.Key) {
			p.records = append(p.records, p.topic.waitingRecord(&t.Waiting))
		}
		ended = !p.spendBytes(len(t.Payload))
		return ended
	})
	return ended
}

func hasKey(p record.Payload, wanted string) bool {
	for key := range p.EachKey() {
		if string(key) == wanted {
			return true
		}
	}
	return false
}
