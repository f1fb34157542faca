package journal

import (
	"bytes"
	"slices"

	"github.com/google/btree"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// overlay indexes the changes that the store may not have yet. It is built only when somebody
// keeps reading, so the path of a plain message never pays for it.
type overlay struct {
	points  *btree.BTreeG[storage.Op] // the last set or delete of each key
	ranges  []storage.Op
	indexed int // how many changes are in: first those of the batch in flight, then those of the open one
	scanned int // reads since the last commit that did without it
}

// maxScans is the number of passes over the changes that cost about as much as indexing them.
const maxScans = 8

func (o *overlay) reset() {
	o.scanned = 0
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

// changes is what is pending in a range of keys.
type changes struct {
	points []storage.Op // in order
	ranges []storage.Op
}

// hides reports whether a pending range delete covers the store's value of key.
func (c *changes) hides(key []byte) bool {
	return slices.ContainsFunc(c.ranges, func(r storage.Op) bool { return within(key, r.Key, r.Value) })
}

func within(key, start, end []byte) bool {
	return bytes.Compare(start, key) <= 0 && bytes.Compare(key, end) < 0
}

func (j *Journal) changes(start, end []byte) (c changes) {
	o, batches := &j.pending, [2][]storage.Op{1: j.open.batch.Ops()}
	if j.inFlight != nil {
		batches[0] = j.inFlight.batch.Ops()
	}
	if o.scanned < maxScans {
		o.scanned++
		return scanBatches(batches, start, end)
	}
	if o.points == nil {
		o.points = btree.NewG(16, func(a, b storage.Op) bool { return bytes.Compare(a.Key, b.Key) < 0 })
	}
	for ; o.indexed < len(batches[0]); o.indexed++ {
		o.add(batches[0][o.indexed])
	}
	for ; o.indexed < len(batches[0])+len(batches[1]); o.indexed++ {
		o.add(batches[1][o.indexed-len(batches[0])])
	}
	return changes{o.between(start, end), o.ranges}
}

func scanBatches(batches [2][]storage.Op, start, end []byte) (c changes) {
	for _, ops := range batches {
		for _, op := range ops {
			if op.Kind == storage.OpDeleteRange {
				c.ranges = append(c.ranges, op)
				c.points = slices.DeleteFunc(c.points, func(p storage.Op) bool { return within(p.Key, op.Key, op.Value) })
			} else if within(op.Key, start, end) {
				c.points = append(c.points, op)
			}
		}
	}
	slices.Reverse(c.points) // so that the last change to a key is the one that stays
	slices.SortStableFunc(c.points, func(a, b storage.Op) int { return bytes.Compare(a.Key, b.Key) })
	c.points = slices.CompactFunc(c.points, func(a, b storage.Op) bool { return bytes.Equal(a.Key, b.Key) })
	return c
}

// Get returns the value of key, which the caller may keep but not change.
func (j *Journal) Get(key []byte) (value []byte, ok bool) {
	next := keys.Key(key).Next()
	pending := j.changes(key, next)
	if len(pending.points) > 0 {
		return pending.points[0].Value, pending.points[0].Kind == storage.OpSet
	}
	if j.err != nil || pending.hides(key) {
		return nil, false
	}
	j.readStored(request{Range: storage.Range{Start: key, End: next}, point: true}, func(_, stored []byte) bool {
		value, ok = stored, true
		return false
	})
	return value, ok
}

// Scan visits the keys from start up to end in order, until visit returns false. Visit may record
// changes, which the scan does not see, but must not read through the journal or keep its arguments.
func (j *Journal) Scan(start, end []byte, visit func(key, value []byte) bool) {
	j.scan(request{Range: storage.Range{Start: start, End: end}, bytes: windowBytes}, visit)
}

// ScanValues is Scan for a visit that keeps the values, and takes about so many bytes of them.
func (j *Journal) ScanValues(start, end []byte, bytes int, visit func(key, value []byte) bool) {
	j.scan(request{Range: storage.Range{Start: start, End: end}, keep: true, bytes: bytes}, visit)
}

// ScanPrefix is Scan over the keys that start with prefix.
func (j *Journal) ScanPrefix(prefix keys.Key, visit func(key, value []byte) bool) {
	j.Scan(prefix, prefix.End(), visit)
}

// ScanBack is Scan from the highest key down.
func (j *Journal) ScanBack(start, end []byte, visit func(key, value []byte) bool) {
	j.scan(request{Range: storage.Range{Start: start, End: end, Reverse: true}, bytes: windowBytes}, visit)
}

// First returns the first key from start up to end, or nil.
func (j *Journal) First(start, end []byte) (first keys.Key) {
	j.Scan(start, end, func(key, _ []byte) bool {
		first = bytes.Clone(key)
		return false
	})
	return first
}

// ScanStored starts a ScanValues in the background, which sees only what has been committed, and nothing unless the
// journal is running. Visit runs without the lock. Pass the channel to Await.
func (j *Journal) ScanStored(start, end []byte, visit func(key, value []byte) bool) <-chan struct{} {
	done := make(chan struct{})
	if j.err != nil || j.closing || !j.started {
		close(done)
		return done
	}
	j.inBackground(func() {
		err := request{Range: storage.Range{Start: start, End: end}, keep: true}.read(j.store, visit)
		close(done)
		if err != nil {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.Fail(err)
		}
	})
	return done
}

func (j *Journal) scan(r request, visit func(key, value []byte) bool) {
	if j.err != nil || bytes.Compare(r.Start, r.End) >= 0 {
		return
	}
	c := j.changes(r.Start, r.End)
	pending, direction := c.points, 1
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
	complete := j.readStored(r, func(key, value []byte) bool {
		for more && len(pending) > 0 && direction*bytes.Compare(pending[0].Key, key) < 0 {
			visitPending()
		}
		switch {
		case !more:
		case len(pending) > 0 && bytes.Equal(pending[0].Key, key):
			visitPending()
		case !c.hides(key):
			more = visit(key, value)
		}
		return more
	})
	for complete && more && len(pending) > 0 && j.err == nil {
		visitPending()
	}
}
