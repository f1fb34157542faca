package journal

import (
	"bytes"
	"errors"
	"slices"

	"github.com/google/btree"

	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/storage"
)

// overlay indexes the changes that the store may not have yet. It is built only when somebody
// reads, so the path of a plain message never pays for it.
type overlay struct {
	points  *btree.BTreeG[storage.Op] // the last set or delete of each key
	ranges  []storage.Op
	indexed int // how many of the flight's and then the open batch's changes are in
}

func (o *overlay) reset() {
	if o.indexed > 0 {
		o.points.Clear(true)
		o.ranges, o.indexed = nil, 0
	}
}

func (o *overlay) add(op storage.Op) {
	if op.Kind != storage.OpDeleteRange {
		o.points.ReplaceOrInsert(op)
		return
	}
	for _, covered := range o.between(op.Key, op.Value) {
		o.points.Delete(covered)
	}
	o.ranges = append(o.ranges, op)
}

func (o *overlay) between(start, end []byte) (ops []storage.Op) {
	o.points.AscendRange(storage.Op{Key: start}, storage.Op{Key: end}, func(op storage.Op) bool {
		ops = append(ops, op)
		return true
	})
	return ops
}

// hides reports whether a pending range delete covers the store's value of key.
func (o *overlay) hides(key []byte) bool {
	return slices.ContainsFunc(o.ranges, func(r storage.Op) bool {
		return bytes.Compare(r.Key, key) <= 0 && bytes.Compare(key, r.Value) < 0
	})
}

func (j *Journal) overlay() *overlay {
	o := &j.pending
	if o.points == nil {
		o.points = btree.NewG(16, func(a, b storage.Op) bool { return bytes.Compare(a.Key, b.Key) < 0 })
	}
	var flying []storage.Op
	if j.flight != nil {
		flying = j.flight.batch.Ops()
	}
	for ; o.indexed < len(flying); o.indexed++ {
		o.add(flying[o.indexed])
	}
	for open := j.open.batch.Ops(); o.indexed < len(flying)+len(open); o.indexed++ {
		o.add(open[o.indexed-len(flying)])
	}
	return o
}

// Get returns the value of key, which the caller may keep but not change.
func (j *Journal) Get(key []byte) (value []byte, ok bool) {
	o := j.overlay()
	if op, ok := o.points.Get(storage.Op{Key: key}); ok {
		return op.Value, op.Kind == storage.OpSet
	}
	if j.err != nil || o.hides(key) {
		return nil, false
	}
	value, err := j.store.Get(key)
	if !errors.Is(err, storage.ErrNotFound) {
		j.Fail(err)
	}
	return value, err == nil
}

// Scan visits the keys from start up to end in order, until visit returns false. Visit may record
// changes, which the scan does not see, but must not read through the journal or keep its arguments.
func (j *Journal) Scan(start, end []byte, visit func(key, value []byte) bool) {
	j.scan(storage.Range{Start: start, End: end}, visit)
}

// ScanPrefix is Scan over the keys that start with prefix.
func (j *Journal) ScanPrefix(prefix keys.Key, visit func(key, value []byte) bool) {
	j.Scan(prefix, prefix.End(), visit)
}

// ScanBack is Scan from the highest key down.
func (j *Journal) ScanBack(start, end []byte, visit func(key, value []byte) bool) {
	j.scan(storage.Range{Start: start, End: end, Reverse: true}, visit)
}

func (j *Journal) scan(r storage.Range, visit func(key, value []byte) bool) {
	if j.err != nil {
		return
	}
	o := j.overlay()
	pending, direction := o.between(r.Start, r.End), 1
	if r.Reverse {
		slices.Reverse(pending)
		direction = -1
	}
	more := true
	visitPending := func() {
		if op := pending[0]; op.Kind == storage.OpSet {
			more = visit(op.Key, op.Value)
		}
		pending = pending[1:]
	}
	j.Fail(j.store.Scan(r, func(key, value []byte) bool {
		for more && len(pending) > 0 && direction*bytes.Compare(pending[0].Key, key) < 0 {
			visitPending()
		}
		switch {
		case !more:
		case len(pending) > 0 && bytes.Equal(pending[0].Key, key):
			visitPending()
		case !o.hides(key):
			more = visit(key, value)
		}
		return more
	}))
	for more && len(pending) > 0 && j.err == nil {
		visitPending()
	}
}
