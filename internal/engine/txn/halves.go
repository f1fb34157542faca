package txn

import (
	"cmp"
	"slices"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// cacheBytes is how much of the half messages stays in memory, since most are committed at once.
const cacheBytes = 4 << 20

// Half is a half message.
type Half struct {
	Topic keys.ID
	record.Waiting
	index uint64 // within its transaction
}

// Totals is a number of half messages, and the size of their payloads.
type Totals struct{ Count, Bytes int64 }

// part is a transaction's share of one topic.
type part struct {
	topic keys.ID
	Totals
}

// Totals returns the half messages of a topic.
func (t *Table) Totals(topic keys.ID) Totals { return t.totals[topic] }

func (t *Table) count(p part, sign int64) {
	sum := t.totals[p.topic]
	t.totals[p.topic] = Totals{sum.Count + sign*p.Count, sum.Bytes + sign*p.Bytes}
	if t.totals[p.topic].Count == 0 {
		delete(t.totals, p.topic)
	}
}

// Bytes returns the size of the transaction's messages.
func (tx *Tx) Bytes() (n int64) {
	for _, p := range tx.parts {
		n += p.Bytes
	}
	return n
}

// Concerns reports whether it has a message for a topic.
func (tx *Tx) Concerns(topic keys.ID) bool {
	return slices.ContainsFunc(tx.parts, func(p part) bool { return p.topic == topic })
}

// Cached reports whether the transaction's messages are in memory.
func (tx *Tx) Cached() bool { return tx.cached != nil }

func (tx *Tx) key(h *Half) keys.Key { return keys.In(h.Topic, keys.Halves).Two(tx.Serial, h.index) }

// takeHalves numbers and counts the messages of a new transaction, and caches them if there is room.
func (t *Table) takeHalves(tx *Tx, halves []Half) {
	parts := map[keys.ID]int{}
	for i := range halves {
		h := &halves[i]
		h.index = uint64(i)
		at, ok := parts[h.Topic]
		if !ok {
			at = len(tx.parts)
			parts[h.Topic] = at
			tx.parts = append(tx.parts, part{topic: h.Topic})
		}
		tx.parts[at].Count++
		tx.parts[at].Bytes += int64(len(h.Payload))
	}
	if t.cached+tx.Bytes() <= cacheBytes {
		t.cached += tx.Bytes()
		tx.cached = halves
	}
}

func (t *Table) uncache(tx *Tx) {
	if tx.cached != nil {
		t.cached -= tx.Bytes()
		tx.cached = nil
	}
}

// Halves returns a transaction's messages, in order. The caller must not change them.
func (t *Table) Halves(tx *Tx) []Half {
	if tx.cached != nil {
		return tx.cached
	}
	return t.readHalves(tx)
}

func (t *Table) readHalves(tx *Tx) (halves []Half) {
	for _, p := range tx.parts {
		prefix, before := keys.In(p.topic, keys.Halves).Uint(tx.Serial), len(halves)
		t.journal.ScanPrefix(prefix, func(key, value []byte) bool {
			w, ok := record.DecodeWaiting(value)
			if ok {
				halves = append(halves, Half{p.topic, w, keys.Last(key)})
			}
			return ok
		})
		if int64(len(halves)-before) != p.Count {
			t.journal.Corrupt(prefix)
		}
	}
	slices.SortFunc(halves, func(a, b Half) int { return cmp.Compare(a.index, b.index) })
	return halves
}
