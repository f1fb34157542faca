package postings

import (
	"errors"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Audit checks the stored entries of one index. The zero value is ready.
type Audit struct {
	bounds Index
	// The classes of each block, as its postings and as the directory have them.
	posted, listed audit.Sum[classEnd]
}

type classEnd struct {
	term string
	last uint64
}

// Visit takes the index's next entry, in key order.
func (a *Audit) Visit(e audit.Entry) error {
	if e.Table != keys.Postings {
		return audit.ErrNoTable
	}
	if len(e.Key) == 0 || !a.visit(e.Key[0], e.Key[1:], e.Value) {
		return audit.Malformed("an entry of the backlog's index")
	}
	return nil
}

func (a *Audit) visit(kind byte, key, value []byte) bool {
	switch kind {
	case boundsKind:
		return len(key) == 0 && a.bounds.decodeBounds(value)
	case classKind:
		term, ok := auditPosting(&a.bounds.classes, key, value)
		if ok {
			a.posted.Add(classEnd{term, keys.Last(key)})
		}
		return ok
	case groupKind:
		_, ok := auditPosting(&a.bounds.groups, key, value)
		return ok
	case directoryKind:
		return len(key) == 9 && a.bounds.HasPriority(int(key[0])) && eachClass(keys.Last(key), value, func(term []byte, last Run) {
			a.listed.Add(classEnd{string(term), last.To - 1})
		})
	}
	return false
}

func auditPosting(t *table, key, value []byte) (term string, ok bool) {
	if len(key) < 8 {
		return "", false
	}
	r := codec.Read(key[8:])
	term = r.Text()
	var end uint64
	ok = eachRun(value, func(run Run) bool {
		end = run.To
		return true
	})
	return term, ok && len(r.Rest()) == 8 && end == keys.Last(key)+1 && t.used && end <= t.stored
}

// Finish compares the totals after the last entry, given the sequence number at which the log ends.
func (a *Audit) Finish(logEnd uint64) error {
	switch {
	case max(a.bounds.classes.stored, a.bounds.groups.stored) > logEnd:
		return errors.New("the backlog's index goes past the end of the log")
	case a.posted != a.listed:
		return errors.New("the backlog's index disagrees with its directory of tenants")
	}
	return nil
}
