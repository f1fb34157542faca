// Package txn keeps the transactions that have no verdict yet, and the order in which they are to be
// checked. Their half messages lie in the store, at first in a bundle and then under their topics, and come and go in the same
// batch as their transaction. Each transaction is either held, by its producer or for a check, or waits in its group's order
// of checks. Holds are not stored. A Table is guarded by its journal's lock.
package txn

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// slowInterval is the time between the checks of a parked transaction, and the most between those that fail. A longer
// Interval takes its place.
const slowInterval = int64(time.Hour)

// Tx is a pending transaction.
type Tx struct {
	ID         record.ID
	Serial     uint64 // rises with each transaction
	Group      string
	PreparedAt int64 // wall time

	Checks, MaxChecks   int
	NextCheck, Interval int64 // in steady time

	// Spread has the shard of each message, if this shard decides for others too.
	Spread []int
	// Branch is set if another shard decides it. A Plain one is no user's transaction.
	Branch, Plain bool

	// Ticket is the batch that holds it, if it was prepared in this run.
	Ticket       journal.Ticket
	held         bool
	checking     bool  // it is held for a check
	checkedAt    int64 // when the last check of this run began
	failingSince int64 // when the first of the checks began that have all failed, or zero
	parts        []part
	cached       []Half
	bundle       *bundle // nil if it has its own keys
	member       int     // its place there
}

// Parked reports whether MaxChecks checks have ended without a verdict.
func (tx *Tx) Parked() bool {
	if tx.Branch {
		return false
	}
	if tx.checking {
		return tx.Checks > tx.MaxChecks
	}
	return tx.Checks >= tx.MaxChecks
}

// planCheck sets the time of the check after the one that began last. Checks that keep failing are a tenth of that
// time apart.
func (tx *Tx) planCheck() {
	var wait int64
	switch {
	case tx.Checks >= tx.MaxChecks && !tx.Branch:
		wait = slowInterval
	case tx.failingSince != 0 && !tx.checking:
		wait = min((tx.checkedAt-tx.failingSince)/10, slowInterval)
	}
	tx.NextCheck = tx.checkedAt + max(wait, tx.Interval)
}

// Table is all pending transactions.
type Table struct {
	journal  *journal.Journal
	byID     map[record.ID]*Tx
	bySerial *btree.BTreeG[*Tx]
	toCheck  *btree.BTreeG[*Tx] // those that are not held, by group and time
	held     int
	parked   int
	branches int
	totals   map[keys.ID]Totals
	cached   int64
	bundles
}

// Open loads the pending transactions, but not their messages.
func Open(j *journal.Journal) *Table {
	t := &Table{journal: j, byID: map[record.ID]*Tx{}, totals: map[keys.ID]Totals{}}
	t.bySerial = btree.NewG(16, func(a, b *Tx) bool { return a.Serial < b.Serial })
	t.toCheck = btree.NewG(16, func(a, b *Tx) bool {
		if a.Group != b.Group {
			return a.Group < b.Group
		}
		return a.NextCheck < b.NextCheck || a.NextCheck == b.NextCheck && a.Serial < b.Serial
	})
	t.unpackStored()
	j.ScanPrefix(keys.Transactions, func(key, value []byte) bool {
		tx, ok := decode(key, value)
		if !ok {
			j.Corrupt(key)
			return false
		}
		t.index(tx)
		t.toCheck.ReplaceOrInsert(tx)
		if tx.Parked() {
			t.parked++
		}
		return true
	})
	return t
}

// store writes a transaction and its messages under their own keys.
func (t *Table) store(tx *Tx, halves []Half) {
	for i := range halves {
		t.journal.Set(tx.key(&halves[i]), halves[i].Encode())
	}
	t.save(tx)
}

// save writes a transaction under its own key. One that is in a bundle leaves it, with its messages.
func (t *Table) save(tx *Tx) {
	if tx.bundle != nil {
		t.leaveBundle(tx)
		t.store(tx, tx.cached)
		return
	}
	t.journal.Set(keys.Transactions.Uint(tx.Serial), tx.appendTo(make(codec.Writer, 0, 64+len(tx.Group))))
}

func (tx *Tx) appendTo(w codec.Writer) codec.Writer {
	w = w.Bytes(tx.ID[:]).Text(tx.Group).Int(tx.PreparedAt)
	w = w.Int(int64(tx.Checks)).Int(int64(tx.MaxChecks)).Int(tx.NextCheck).Int(tx.Interval).Uint(uint64(len(tx.parts)))
	for _, p := range tx.parts {
		w = w.Uint(uint64(p.topic)).Int(p.Count).Int(p.Bytes)
	}
	if tx.Branch || tx.Spread != nil {
		w = w.Bool(tx.Branch).Bool(tx.Plain)
		for _, shard := range tx.Spread {
			w = w.Uint(uint64(shard))
		}
	}
	return w
}

func decode(key, value []byte) (*Tx, bool) {
	r, tx := codec.Read(value), &Tx{Serial: keys.Last(key)}
	copy(tx.ID[:], r.Bytes())
	tx.Group, tx.PreparedAt = r.Text(), r.Int()
	tx.Checks, tx.MaxChecks, tx.NextCheck, tx.Interval = int(r.Int()), int(r.Int()), r.Int(), r.Int()
	for range r.Len() {
		tx.parts = append(tx.parts, part{keys.ID(r.Uint()), Totals{r.Int(), r.Int()}})
	}
	if len(r.Rest()) > 0 {
		tx.Branch, tx.Plain = r.Bool(), r.Bool()
	}
	for r.OK() && len(r.Rest()) > 0 {
		tx.Spread = append(tx.Spread, int(r.Uint()))
	}
	return tx, r.OK()
}

func (t *Table) index(tx *Tx) {
	t.byID[tx.ID] = tx
	t.bySerial.ReplaceOrInsert(tx)
	if tx.Branch {
		t.branches++
	}
	for _, p := range tx.parts {
		t.count(p, 1)
	}
}

// Add stores a transaction, which is held.
func (t *Table) Add(tx *Tx, halves []Half) {
	t.takeHalves(tx, halves)
	if tx.cached != nil && tx.Bytes() <= maxMemberBytes {
		t.addToBundle(tx)
	} else {
		t.store(tx, halves)
	}
	t.index(tx)
	tx.held = true
	tx.Ticket = t.journal.Ticket()
	t.held++
}

// Remove deletes a transaction, and returns its messages.
func (t *Table) Remove(tx *Tx) []Half {
	halves := t.Halves(tx)
	t.uncache(tx)
	if tx.bundle != nil {
		t.leaveBundle(tx)
	} else {
		for i := range halves {
			t.journal.Delete(tx.key(&halves[i]))
		}
		t.journal.Delete(keys.Transactions.Uint(tx.Serial))
	}
	for _, p := range tx.parts {
		t.count(p, -1)
	}
	if tx.held {
		t.held--
	} else {
		t.toCheck.Delete(tx)
	}
	if tx.Parked() {
		t.parked--
	}
	if tx.Branch {
		t.branches--
	}
	t.bySerial.Delete(tx)
	delete(t.byID, tx.ID)
	return halves
}

// Find returns a transaction, or nil.
func (t *Table) Find(id record.ID) *Tx { return t.byID[id] }

// After returns the oldest transaction whose serial number is above the one given, or nil.
func (t *Table) After(serial uint64) *Tx { return firstFrom(t.bySerial, &Tx{Serial: serial + 1}) }

func firstFrom(tree *btree.BTreeG[*Tx], from *Tx) (first *Tx) {
	tree.AscendGreaterOrEqual(from, func(tx *Tx) bool {
		first = tx
		return false
	})
	return first
}

// Counts returns the number of transactions, and how many of them are parked. It leaves branches out.
func (t *Table) Counts() (pending, parked int) { return len(t.byID) - t.branches, t.parked }

// Checking returns the transactions that are held for a check.
func (t *Table) Checking() []*Tx {
	return slices.DeleteFunc(t.Held(), func(tx *Tx) bool { return !tx.checking })
}

// Held returns the transactions that are held, for whatever reason.
func (t *Table) Held() (txs []*Tx) {
	t.bySerial.Ascend(func(tx *Tx) bool {
		if tx.held {
			txs = append(txs, tx)
		}
		return len(txs) < t.held
	})
	return txs
}

// NextToCheck returns the transaction of a group whose check comes first, or nil.
func (t *Table) NextToCheck(group string) *Tx {
	if tx := firstFrom(t.toCheck, &Tx{Group: group}); tx != nil && tx.Group == group {
		return tx
	}
	return nil
}

// FirstToCheck returns, for each group, the transaction whose check comes first.
func (t *Table) FirstToCheck() (firsts []*Tx) {
	for tx := firstFrom(t.toCheck, &Tx{}); tx != nil; tx = firstFrom(t.toCheck, &Tx{Group: tx.Group + "\x00"}) {
		firsts = append(firsts, tx)
	}
	return firsts
}

// BeginCheck counts a check, and holds the transaction. A held one is not checked until it is released,
// or the table is opened again.
func (t *Table) BeginCheck(tx *Tx, now int64) {
	t.Hold(tx)
	tx.checking, tx.checkedAt = true, now
	tx.Checks++
	tx.planCheck()
	t.save(tx)
}

// Hold keeps a transaction from its checks, and reports false if it is held already.
func (t *Table) Hold(tx *Tx) bool {
	if tx.held {
		return false
	}
	t.toCheck.Delete(tx)
	tx.held = true
	t.held++
	return true
}

// Release ends a hold, if there is one, and reports whether that has parked the transaction. A check that has failed
// is not counted.
func (t *Table) Release(tx *Tx, failed bool) (parked bool) {
	if !tx.held {
		return false
	}
	wasParked, wasChecking := tx.Parked(), tx.checking
	tx.held, tx.checking = false, false
	t.held--
	if failed && wasChecking {
		tx.Checks--
		tx.failingSince = cmp.Or(tx.failingSince, tx.checkedAt)
		tx.planCheck()
		t.save(tx)
	} else {
		tx.failingSince = 0
	}
	if tx.Branch && wasChecking && !failed { // Its transaction is known to be pending, so the verdict will come by itself.
		tx.NextCheck = tx.checkedAt + slowInterval
	}
	t.toCheck.ReplaceOrInsert(tx)
	parked = tx.Parked() && !wasParked
	if parked {
		t.parked++
	}
	return parked
}

// DropTopic forgets the half messages of a topic that is being deleted, and the transactions that have
// no others on any shard. The caller has to delete the topic's keys afterward.
func (t *Table) DropTopic(topic keys.ID) {
	t.Unbundle()
	for tx := t.After(0); tx != nil && t.totals[topic].Count > 0; tx = t.After(tx.Serial) {
		i := slices.IndexFunc(tx.parts, func(p part) bool { return p.topic == topic })
		if i < 0 {
			continue
		}
		t.uncache(tx)
		t.count(tx.parts[i], -1)
		tx.parts = slices.Delete(tx.parts, i, i+1)
		if len(tx.parts) == 0 && tx.Spread == nil {
			t.Remove(tx)
		} else {
			t.save(tx)
		}
	}
}
