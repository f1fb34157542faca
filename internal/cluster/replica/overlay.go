package replica

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// viewWithLog returns the state as it would be with all of the log applied. The commands that it lacks are held in memory.
// They are few, since Open has applied those that were known to be committed.
func (r *Replica) viewWithLog() (storage.Store, error) {
	state, p, err := r.machine.snapshot()
	if err != nil {
		return nil, err
	}
	o := newOverlay(state)
	err = r.log.commands(p.index, math.MaxUint64, func(entry *raft.Log) error {
		var b storage.Batch
		next, err := decodeEntry(entry, o, p, &b)
		if errors.Is(err, errStaleCommand) {
			return nil
		}
		p = next
		return cmp.Or(err, o.add(&b))
	})
	if errors.Is(err, raft.ErrLogNotFound) || err == nil && p.index == 0 {
		err = errNoCopy
	}
	if err != nil {
		return nil, errors.Join(err, state.Close())
	}
	return engineKeys{o}, nil
}

// overlay reads a store as if some batches had been applied to it.
type overlay struct {
	storage.Store
	own     *memstore.Store // has the batches
	changed map[string]bool // the keys that they set or delete
	deleted []storage.Range // the ranges that they delete
}

func newOverlay(below storage.Store) *overlay {
	return &overlay{Store: below, own: memstore.New(), changed: map[string]bool{}}
}

func (o *overlay) add(b *storage.Batch) error {
	for _, op := range b.Ops() {
		if op.Kind == storage.OpDeleteRange {
			o.deleted = append(o.deleted, storage.Range{Start: bytes.Clone(op.Key), End: bytes.Clone(op.Value)})
		} else {
			o.changed[string(op.Key)] = true
		}
	}
	return o.own.Apply(b, storage.Buffered)
}

// hides reports whether the batches have replaced or deleted a key of the store below.
func (o *overlay) hides(key []byte) bool {
	return o.changed[string(key)] || slices.ContainsFunc(o.deleted, func(r storage.Range) bool {
		return bytes.Compare(key, r.Start) >= 0 && bytes.Compare(key, r.End) < 0
	})
}

func (o *overlay) Get(key []byte) ([]byte, error) {
	if o.hides(key) {
		return o.own.Get(key)
	}
	return o.Store.Get(key)
}

func (o *overlay) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	next, stop := iter.Pull2(func(yield func(key, value []byte) bool) { _ = o.own.Scan(r, yield) }) // fails only once closed
	defer stop()
	ownKey, ownValue, hasOwn := next()
	more := true
	// visitOwn visits the overlay's keys that come before a key of the store below, or all if that is nil.
	visitOwn := func(before []byte) {
		for more && hasOwn && (before == nil || bytes.Compare(ownKey, before) < 0 != r.Reverse) {
			more = visit(ownKey, ownValue)
			ownKey, ownValue, hasOwn = next()
		}
	}
	err := o.Store.Scan(r, func(key, value []byte) bool {
		visitOwn(key)
		if more && !o.hides(key) {
			more = visit(key, value)
		}
		return more
	})
	if err == nil {
		visitOwn(nil)
	}
	return err
}
