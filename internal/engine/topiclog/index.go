package topiclog

import (
	"iter"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// indexKeys yields the index entries of a message. A copy for one group is found by ID only, so that
// a search by key shows each message once.
func (l *Log) indexKeys(seq uint64, p record.Payload) iter.Seq[keys.Key] {
	return func(yield func(keys.Key) bool) {
		if id, ok := p.MovedID(); ok && !yield(l.byID(id).Uint(seq)) || p.Has(record.OnlyFor) {
			return
		}
		for key := range p.EachKey() {
			if !yield(l.byKey(string(key)).Uint(seq)) {
				return
			}
		}
	}
}

func (l *Log) byID(id record.ID) keys.Key { return keys.In(l.id, keys.ByID).Bytes(id[:]) }
func (l *Log) byKey(key string) keys.Key  { return keys.In(l.id, keys.ByKey).Text(key) }

// FindID returns the message with an ID and its later copies, oldest first.
func (l *Log) FindID(id record.ID) (found []Message) {
	if seq, ok := id.Seq(); ok {
		if m, ok := l.Get(seq); ok && !m.Payload.Has(record.MovedID) && l.ID(m) == id {
			found = append(found, m)
		}
	}
	for from, more := uint64(0), true; more; {
		var page []Message
		page, more = l.lookUp(l.byID(id), from, pageCount)
		if len(page) == 0 {
			break
		}
		found = append(found, page...)
		from = page[len(page)-1].Seq + 1
	}
	return found
}

// HasMoved reports whether a message has moved here, whether or not that is confirmed.
func (l *Log) HasMoved(id record.ID) bool {
	return l.journal.First(l.byID(id), l.byID(id).End()) != nil
}

// FindKey returns up to limit messages with a key, from a sequence number on, and whether there may be more.
func (l *Log) FindKey(key string, from uint64, limit int) (found []Message, more bool) {
	return l.lookUp(l.byKey(key), from, limit)
}

func (l *Log) lookUp(prefix keys.Key, from uint64, limit int) (found []Message, more bool) {
	if from >= l.visible.indexed {
		return nil, false
	}
	var seqs []uint64
	l.journal.Scan(prefix.Uint(from), prefix.Uint(l.visible.Seq), func(key, _ []byte) bool {
		seqs = append(seqs, keys.Last(key))
		return len(seqs) < limit
	})
	found = l.GetAll(seqs)
	return found, len(found) == limit || len(found) < len(seqs)
}

// GetAll returns the messages at the first of some sequence numbers, up to about the size of a page. The log must hold
// them all.
func (l *Log) GetAll(seqs []uint64) (ms []Message) {
	size := 0
	for _, seq := range seqs {
		m, ok := l.Get(seq)
		if !ok {
			l.journal.Corrupt(l.prefix.Uint(seq))
			break
		}
		if n := len(ms); n == 0 || ms[n-1].chunk != m.chunk {
			size += max(len(m.chunk.data), pageBytes/32)
		}
		ms = append(ms, m)
		if size >= pageBytes {
			break
		}
	}
	return ms
}

// AddEvent stores an event in the history of the message at seq. It goes when the message goes.
// Serial orders a message's events.
func (l *Log) AddEvent(seq, serial uint64, event []byte) {
	l.annotatedEnd = max(l.annotatedEnd, seq+1)
	l.journal.Set(keys.In(l.id, keys.Trace).Two(seq, serial), event)
}

// SetDisposition stores how the message at seq has ended in a subscription, with a result unless that is empty. Those too go
// when the message goes.
func (l *Log) SetDisposition(seq uint64, subscription keys.ID, value, result []byte) {
	if key := l.resultKey(seq, uint64(subscription)); len(result) > 0 {
		value = append(value, 1)
		l.journal.Set(key, result)
	} else if seq < l.annotatedEnd {
		l.journal.Delete(key)
	}
	l.annotatedEnd = max(l.annotatedEnd, seq+1)
	l.journal.Set(keys.In(l.id, keys.Dispositions).Two(seq, uint64(subscription)), value)
}

// Disposition returns what SetDisposition has stored.
func (l *Log) Disposition(seq uint64, subscription keys.ID) ([]byte, bool) {
	if seq >= l.annotatedEnd {
		return nil, false
	}
	return l.journal.Get(keys.In(l.id, keys.Dispositions).Two(seq, uint64(subscription)))
}

// Events visits the events of the message at seq, in order.
func (l *Log) Events(seq uint64, visit func(serial uint64, event []byte)) {
	l.journal.ScanPrefix(keys.In(l.id, keys.Trace).Uint(seq), func(key, value []byte) bool {
		visit(keys.Last(key), value)
		return true
	})
}
