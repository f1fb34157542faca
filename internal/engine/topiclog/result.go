package topiclog

import (
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// A result is what a subscription has made of a message. It exists if and only if its disposition says so. It has a key
// of its own because retention reads the dispositions, and a result may be large.

// resultFlag returns what follows the fields of a disposition: one byte if it has a result, and otherwise nothing.
func resultFlag(disposition []byte) (flag []byte, ok bool) {
	r := codec.Read(disposition)
	_, _, _, _ = r.Uint(), r.Uint(), r.Int(), r.Text()
	return r.Rest(), r.OK()
}

func hasResult(disposition []byte) bool {
	flag, ok := resultFlag(disposition)
	return ok && len(flag) > 0
}

// Result returns the result that a disposition names. The caller must not change it.
func (l *Log) Result(seq uint64, subscription keys.ID) []byte {
	key := l.resultKey(seq, uint64(subscription))
	result, ok := l.journal.Get(key)
	if !ok {
		l.journal.Corrupt(key)
	}
	return result
}

func (l *Log) resultKey(seq, subscription uint64) keys.Key {
	return keys.In(l.id, keys.Results).Two(seq, subscription)
}

// repairResults makes the dispositions and the results that are left agree.
func (r *repair) repairResults() {
	id := r.log.id
	for key, value := range r.All(keys.In(id, keys.Dispositions)) {
		if !hasResult(value) {
			continue
		}
		if _, ok := r.Get(r.log.resultKey(keys.LastTwo(key))); !ok {
			flag, _ := resultFlag(value)
			r.Set(key, value[:len(value)-len(flag)])
		}
	}
	for key := range r.All(keys.In(id, keys.Results)) {
		if value, _ := r.Get(keys.In(id, keys.Dispositions).Two(keys.LastTwo(key))); !hasResult(value) {
			r.Delete(key)
		}
	}
}

// Arriving reports whether a message has moved here, and that has yet to be confirmed. FindID does not see such a copy.
func (l *Log) Arriving(id record.ID) bool {
	return l.next.indexed > l.visible.Seq && l.journal.First(l.byID(id).Uint(l.visible.Seq), l.byID(id).End()) != nil
}
