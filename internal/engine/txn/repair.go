package txn

import (
	"bytes"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// Unpack replaces the bundles with what can be read of them. It has to precede all other repairs.
func Unpack(e *audit.Editor) {
	var u Unpacker
	for key, value := range e.All(keys.Bundles) {
		u.Visit(key, value, e.Set)
		e.Delete(key)
	}
}

// Repair removes the transactions that lack a message, and the half messages that lack a transaction. It returns the IDs
// of the former, and the number of the latter. It also removes those that a lost delete has brought back after their rollback.
func Repair(e *audit.Editor, topics []keys.ID) (dropped []record.ID, orphans int64) {
	whole := map[uint64]bool{}
	for key, value := range e.All(keys.Transactions) {
		tx, ok := decode(key, value)
		reusable := false // A client may prepare again under an ID of its own.
		for _, p := range tx.parts {
			var found Totals
			for _, value := range e.All(keys.In(p.topic, keys.Halves).Uint(tx.Serial)) {
				if w, ok := record.DecodeWaiting(value); ok {
					found = Totals{found.Count + 1, found.Bytes + int64(len(w.Payload))}
					_, chosen := w.Payload.ClientID()
					reusable = reusable || chosen
				}
			}
			ok = ok && found == p.Totals
		}
		switch {
		case !ok:
			dropped = append(dropped, tx.ID)
		case !reusable && rolledBack(e, tx.ID):
			ok = false
		}
		whole[tx.Serial] = ok
		if !ok {
			e.Delete(key)
		}
	}
	for _, topic := range topics {
		for key := range e.All(keys.In(topic, keys.Halves)) {
			serial, _ := keys.LastTwo(key)
			ok, known := whole[serial]
			if !ok {
				e.Delete(key)
			}
			if !known {
				orphans++
			}
		}
	}
	return dropped, orphans
}

func rolledBack(e *audit.Editor, id record.ID) bool {
	stored, _ := e.Get(keys.Marks.ID(0).Bytes(keys.VerdictMarks.Bytes(id[:]))) // 0 is the broker.
	return bytes.Equal(marks.Value(stored), []byte{byte(mqtype.TxRollback)})
}
