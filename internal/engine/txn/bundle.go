package txn

import (
	"bytes"
	"slices"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Most transactions have their verdict within a few commits, and setting and deleting their keys would be most of their
// cost. So the small ones of a batch share one value, a bundle, which lists the entries that they would have had. A second
// value says which of them have left it, and both are deleted with the last. Only a transaction that lasts or changes gets
// its own keys. Opening unpacks all bundles, so nothing else ever reads one.

const (
	// maxMemberBytes is the most that a transaction's messages may have, for it to go into a bundle.
	maxMemberBytes = 4 << 10
	// bundleBytes is the size at which a bundle is closed, and maxBundledBytes that of all at which they are unpacked.
	bundleBytes, maxBundledBytes = 32 << 10, 512 << 10
)

// What follows a bundle's serial number in its keys. A scan meets the members that have left before the bundle itself.
const leftKey, membersKey = 0, 1

// bundle is transactions that are stored in one value.
type bundle struct {
	serial           uint64 // that of its first member
	size             int
	members, pending int
	left             []byte // a bit for each member that has left
	hasLeftKey       bool
	changed          bool
}

func (b *bundle) key(kind uint64) keys.Key { return keys.Bundles.Two(b.serial, kind) }

// bundles is a Table's account of them. All that is in a bundle is also cached.
type bundles struct {
	open         *bundle      // it has yet to be recorded in the journal; may be nil
	value        codec.Writer // of the open one
	changed      []*bundle    // members have left them in the open batch
	bundledBytes int          // the size of those that have pending members
	firstBundled uint64       // no transaction with a lower serial number is in one
}

func (t *Table) addToBundle(tx *Tx) {
	if t.bundledBytes >= maxBundledBytes {
		t.Unbundle()
	}
	if t.bundledBytes == 0 {
		t.firstBundled = tx.Serial
	}
	if t.open == nil {
		t.open = &bundle{serial: tx.Serial}
	}
	b := t.open
	tx.bundle, tx.member = b, b.members
	b.members++
	b.pending++

	var buf [512]byte
	t.value = t.value.Uint(uint64(1 + len(tx.cached))).Bytes(keys.Transactions.Uint(tx.Serial)).Bytes(tx.appendTo(buf[:0]))
	for i := range tx.cached {
		h := &tx.cached[i]
		t.value = t.value.Bytes(tx.key(h)).Bytes(h.AppendTo(buf[:0]))
	}
	t.bundledBytes += len(t.value) - b.size
	b.size = len(t.value)
	if b.size >= bundleBytes {
		t.closeBundle()
	}
}

func (t *Table) closeBundle() {
	if b := t.open; b != nil {
		t.journal.Set(b.key(membersKey), bytes.Clone(t.value))
		b.left = make([]byte, (b.members+7)/8)
		t.open, t.value = nil, t.value[:0]
	}
}

func (t *Table) leaveBundle(tx *Tx) {
	b := tx.bundle
	if b == t.open {
		t.closeBundle()
	}
	tx.bundle = nil
	b.left[tx.member/8] |= 1 << (tx.member % 8)
	b.pending--
	if b.pending == 0 {
		t.bundledBytes -= b.size
	}
	if !b.changed {
		b.changed = true
		t.changed = append(t.changed, b)
	}
}

// Unbundle gives every transaction its own keys. Call it shortly after Add, or the messages of those that have their
// verdict would stay in the store for as long as another in their bundle has none.
func (t *Table) Unbundle() {
	if t.bundledBytes == 0 {
		return
	}
	t.bySerial.AscendGreaterOrEqual(&Tx{Serial: t.firstBundled}, func(tx *Tx) bool {
		if tx.bundle != nil {
			t.save(tx)
		}
		return t.bundledBytes > 0
	})
}

// Dirty reports whether Seal has anything to write.
func (t *Table) Dirty() bool { return t.open != nil || len(t.changed) > 0 }

// Seal records what has happened to the bundles. Call it just before the journal's open batch closes.
func (t *Table) Seal() {
	t.closeBundle()
	for _, b := range t.changed {
		b.changed = false
		if b.pending > 0 {
			b.hasLeftKey = true
			t.journal.Set(b.key(leftKey), bytes.Clone(b.left))
			continue
		}
		t.journal.Delete(b.key(membersKey))
		if b.hasLeftKey {
			t.journal.Delete(b.key(leftKey))
		}
	}
	t.changed = slices.Delete(t.changed, 0, len(t.changed))
}

// Unpacker reads stored bundles. The zero value is ready.
type Unpacker struct {
	serial uint64 // of the bundle that left is about
	left   []byte
}

// Visit takes the next entry under keys.Bundles, in key order, and reports whether it is well formed. It passes the keys
// and values of the pending transactions and their messages to set, as parts of value.
func (u *Unpacker) Visit(key, value []byte, set func(key, value []byte)) bool {
	if len(key) != len(keys.Bundles)+16 {
		return false
	}
	serial, kind := keys.LastTwo(key)
	if kind == leftKey {
		u.serial, u.left = serial, bytes.Clone(value)
		return true
	}
	r := codec.Read(value)
	for member := 0; len(r.Rest()) > 0; member++ {
		left := serial == u.serial && member/8 < len(u.left) && u.left[member/8]>>(member%8)&1 != 0
		for range r.Len() {
			key, value := r.Bytes(), r.Bytes()
			if !r.OK() || !mayBeBundled(key) {
				return false
			}
			if !left {
				set(key, value)
			}
		}
	}
	return kind == membersKey && r.OK()
}

func mayBeBundled(key []byte) bool {
	if _, table, rest, ok := keys.Split(key); ok {
		return table == keys.Halves && len(rest) == 16
	}
	return bytes.HasPrefix(key, keys.Transactions) && len(key) == len(keys.Transactions)+8
}

// unpackStored replaces the bundles in the store with the entries that they list.
func (t *Table) unpackStored() {
	var u Unpacker
	t.journal.ScanPrefix(keys.Bundles, func(key, value []byte) bool {
		t.journal.Delete(bytes.Clone(key))
		ok := u.Visit(key, bytes.Clone(value), t.journal.Set)
		if !ok {
			t.journal.Corrupt(key)
		}
		return ok
	})
}
