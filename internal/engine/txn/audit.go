package txn

import (
	"cmp"
	"errors"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// Audit checks that the half messages of one topic are those that the transactions claim. The zero value
// is ready.
type Audit struct {
	found, claimed share
	open           owned // of the transaction whose messages are being visited
}

type share struct {
	Totals
	owners audit.Sum[owned]
}

// owned is one transaction's part of a topic.
type owned struct {
	serial uint64
	Totals
}

func (s *share) add(o owned) {
	if o.Count != 0 {
		s.Count, s.Bytes = s.Count+o.Count, s.Bytes+o.Bytes
		s.owners.Add(o)
	}
}

// AuditTx checks a stored transaction, and notes its claims in the audits of its topics. Of returns nil
// for a topic that does not exist.
func AuditTx(key, value []byte, of func(topic keys.ID) *Audit) error {
	if len(key) != len(keys.Transactions)+8 {
		return audit.Malformed("a transaction")
	}
	tx, ok := decode(key, value)
	if !ok {
		return audit.Malformed("a transaction")
	}
	for _, p := range tx.parts {
		a := of(p.topic)
		if a == nil {
			return errors.New("a transaction refers to a topic that does not exist")
		}
		a.claimed.add(owned{tx.Serial, p.Totals})
	}
	return nil
}

// Visit takes the next entry, in key order.
func (a *Audit) Visit(e audit.Entry) error {
	if e.Table != keys.Halves {
		return audit.ErrNoTable
	}
	w, ok := record.DecodeWaiting(e.Value)
	if !ok || len(e.Key) != 16 {
		return audit.Malformed("a half message")
	}
	if serial, _ := keys.LastTwo(e.Key); serial != a.open.serial {
		a.found.add(a.open)
		a.open = owned{serial: serial}
	}
	a.open.Count++
	a.open.Bytes += int64(len(w.Payload))
	return nil
}

// Finish compares the totals, after the last entry and the last transaction.
func (a *Audit) Finish() error {
	a.found.add(a.open)
	a.open = owned{}
	err := cmp.Or(audit.Equal("half messages", a.found.Count, a.claimed.Count), audit.Equal("bytes of half messages", a.found.Bytes, a.claimed.Bytes))
	if err == nil && a.found.owners != a.claimed.owners {
		return errors.New("half messages lie under other transactions than those that claim them")
	}
	return err
}

// Count returns the number of half messages, after Finish.
func (a *Audit) Count() int64 { return a.found.Count }
