package replica

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/storage"
)

// viewWithLog returns the state as it would be with all of the log applied. The commands that it lacks are held in memory.
// They are few, since Open has applied those that were known to be committed.
func (r *Replica) viewWithLog() (storage.Store, error) {
	state, p, err := r.machine.snapshot()
	if err != nil {
		return nil, err
	}
	o := &overlay{Store: state, values: map[string][]byte{}}
	err = r.log.commands(p.index, math.MaxUint64, func(entry *raft.Log) error {
		var b storage.Batch
		next, err := decodeEntry(entry, o, p, &b)
		if errors.Is(err, errStaleCommand) {
			return nil
		}
		p = next
		o.add(&b)
		return err
	})
	if errors.Is(err, raft.ErrLogNotFound) || err == nil && p.index == 0 {
		err = errNoCopy
	}
	if err != nil {
		return nil, errors.Join(err, state.Close())
	}
	o.keys = slices.Sorted(maps.Keys(o.values))
	return engineKeys{o}, nil
}

// overlay reads a store as if some batches had been applied to it.
type overlay struct {
	storage.Store
	values  map[string][]byte // nil for a key that has been deleted
	keys    []string          // of values, sorted
	deleted []storage.Range   // in the store below
}

func within(key []byte, r storage.Range) bool {
	return bytes.Compare(key, r.Start) >= 0 && (r.End == nil || bytes.Compare(key, r.End) < 0)
}

func (o *overlay) add(b *storage.Batch) {
	for _, op := range b.Ops() {
		switch op.Kind {
		case storage.OpSet:
			o.values[string(op.Key)] = append([]byte{}, op.Value...)
		case storage.OpDelete:
			o.values[string(op.Key)] = nil
		case storage.OpDeleteRange:
			r := storage.Range{Start: bytes.Clone(op.Key), End: bytes.Clone(op.Value)}
			maps.DeleteFunc(o.values, func(key string, _ []byte) bool { return within([]byte(key), r) })
			o.deleted = append(o.deleted, r)
		}
	}
}

// hides reports whether the batches have replaced or deleted a key of the store below.
func (o *overlay) hides(key []byte) bool {
	_, changed := o.values[string(key)]
	return changed || slices.ContainsFunc(o.deleted, func(r storage.Range) bool { return within(key, r) })
}

func (o *overlay) Get(key []byte) ([]byte, error) {
	if value := o.values[string(key)]; value != nil {
		return bytes.Clone(value), nil
	} else if o.hides(key) {
		return nil, storage.ErrNotFound
	}
	return o.Store.Get(key)
}

func (o *overlay) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	from, _ := slices.BinarySearch(o.keys, string(r.Start))
	own := o.keys[from:]
	if r.End != nil {
		to, _ := slices.BinarySearch(own, string(r.End))
		own = own[:to]
	}
	if r.Reverse {
		own = slices.Clone(own)
		slices.Reverse(own)
	}
	more := true
	// visitOwn visits the overlay's keys that come before a key of the store below, or all if that is nil.
	visitOwn := func(before []byte) {
		for more && len(own) > 0 && (before == nil || own[0] < string(before) != r.Reverse) {
			if value := o.values[own[0]]; value != nil {
				more = visit([]byte(own[0]), value)
			}
			own = own[1:]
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
