package journal

import (
	"bytes"
	"errors"
	"slices"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

const (
	// windowBytes is how much is fetched of a scan whose length is not known. Each further piece is twice as large.
	windowBytes = 8 << 10
	// entryBytes is what an entry costs beside its key and value.
	entryBytes = 64
)

// request is a read of the store.
type request struct {
	storage.Range
	point bool // The range is one key.
	keep  bool // The caller keeps the values.
	bytes int  // about how much the caller takes
}

func (r request) read(store storage.Store, visit func(key, value []byte) bool) error {
	switch {
	case r.point:
		value, err := store.Get(r.Start)
		if errors.Is(err, storage.ErrNotFound) {
			return nil
		}
		if err == nil {
			visit(r.Start, value)
		}
		return err
	case r.keep:
		return store.Scan(r.Range, func(key, value []byte) bool { return visit(key, bytes.Clone(value)) })
	}
	return store.Scan(r.Range, visit)
}

// window is a copy of what the store holds in a range of keys. It is filled without the lock. Every commit since it was
// opened is then applied to it, which gives the same result whichever of them the filling had seen.
type window struct {
	asked   request
	done    <-chan struct{}
	holders int
	used    bool
	ready   bool
	late    []storage.Op // what was committed before it was ready

	// These belong to the filling until done is closed.
	covered storage.Range
	entries []storage.Op // in order
	size    int
	err     error
}

// fill reads the first part of what was asked, or nothing if there is no room. It returns the size.
func (w *window) fill(store storage.Store, room int) int {
	if room <= 0 {
		return 0
	}
	r := w.asked
	r.keep = true
	w.covered = r.Range
	w.err = r.read(store, func(key, value []byte) bool {
		w.entries = append(w.entries, storage.Op{Key: bytes.Clone(key), Value: value})
		w.size += len(key) + len(value) + entryBytes
		switch {
		case w.size < r.bytes || r.point:
			return true
		case r.Reverse:
			w.covered.Start = bytes.Clone(key)
		default:
			w.covered.End = keys.Key(key).Next()
		}
		return false
	})
	if r.Reverse {
		slices.Reverse(w.entries)
	}
	return w.size
}

func sizeOf(windows []*window) (size int) {
	for _, w := range windows {
		if isClosed(w.done) {
			size += w.size
		}
	}
	return size
}

// isReady reports whether a window has been filled. The first to find that it has brings it up to date.
func (j *Journal) isReady(w *window) bool {
	if !w.ready && isClosed(w.done) {
		j.Fail(w.err)
		w.ready = true
		for _, op := range w.late {
			w.apply(op)
		}
		w.late = nil
	}
	return w.ready
}

func (w *window) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(w.entries, key, func(e storage.Op, key []byte) int { return bytes.Compare(e.Key, key) })
}

func (w *window) apply(op storage.Op) {
	if op.Kind != storage.OpDeleteRange && !within(op.Key, w.asked.Start, w.asked.End) {
		return
	}
	if !w.ready {
		w.late = append(w.late, op)
		return
	}
	i, found := w.search(op.Key)
	switch {
	case op.Kind == storage.OpDeleteRange:
		end, _ := w.search(op.Value)
		w.entries = slices.Delete(w.entries, i, end)
	case op.Kind == storage.OpDelete && found:
		w.entries = slices.Delete(w.entries, i, i+1)
	case op.Kind == storage.OpSet && found:
		w.entries[i] = op
	case op.Kind == storage.OpSet && within(op.Key, w.covered.Start, w.covered.End):
		w.entries = slices.Insert(w.entries, i, op)
	}
}

// begins reports whether the window holds the part of a request that is read first.
func (w *window) begins(r request) bool {
	if r.Reverse {
		return bytes.Compare(w.covered.Start, r.End) < 0 && bytes.Compare(r.End, w.covered.End) <= 0
	}
	return within(r.Start, w.covered.Start, w.covered.End)
}

// scan visits the window's part of a request, and returns the rest if that is wanted.
func (w *window) scan(r request, visit func(key, value []byte) bool) (rest request, more bool) {
	w.used = true
	from, _ := w.search(r.Start)
	to, _ := w.search(r.End)
	entries := slices.All(w.entries[from:to])
	rest = r
	rest.bytes = max(r.bytes, 2*w.asked.bytes)
	if r.Reverse {
		entries = slices.Backward(w.entries[from:to])
		rest.End = w.covered.Start
	} else {
		rest.Start = w.covered.End
	}
	for _, e := range entries {
		if !visit(e.Key, e.Value) {
			return rest, false
		}
	}
	return rest, bytes.Compare(rest.Start, rest.End) < 0
}

// windows is all that any caller holds.
type windows struct {
	points map[string]*window
	ranges []*window
}

func (ws *windows) open(r request, done <-chan struct{}) *window {
	w := &window{asked: r, done: done}
	if !r.point {
		ws.ranges = append(ws.ranges, w)
		return w
	}
	ws.points[string(r.Start)] = w
	return w
}

// filling returns a window that has been opened for the same request, and has yet to be read.
func (ws *windows) filling(r request) *window {
	same := func(w *window) bool {
		return w != nil && !w.ready && w.asked.Reverse == r.Reverse && bytes.Equal(w.asked.Start, r.Start) && bytes.Equal(w.asked.End, r.End)
	}
	if w := ws.points[string(r.Start)]; same(w) {
		return w
	}
	if i := slices.IndexFunc(ws.ranges, same); i >= 0 {
		return ws.ranges[i]
	}
	return nil
}

// covering returns a window with which a request begins, or nil.
func (j *Journal) covering(r request) *window {
	if w := j.windows.points[string(r.Start)]; w != nil && j.isReady(w) && w.begins(r) {
		return w
	}
	for _, w := range j.windows.ranges {
		if j.isReady(w) && w.begins(r) {
			return w
		}
	}
	return nil
}

// update applies a batch that the store has applied.
func (ws *windows) update(b *storage.Batch) {
	if len(ws.points)+len(ws.ranges) == 0 {
		return
	}
	for _, op := range b.Ops() {
		for _, w := range ws.ranges {
			w.apply(op)
		}
		if op.Kind == storage.OpDeleteRange {
			for _, w := range ws.points {
				w.apply(op)
			}
		} else if w := ws.points[string(op.Key)]; w != nil {
			w.apply(op)
		}
	}
}

func (ws *windows) release(held []*window) {
	for _, w := range held {
		w.holders--
		if w.holders == 0 && ws.points[string(w.asked.Start)] == w {
			delete(ws.points, string(w.asked.Start))
		}
	}
	if len(held) > 0 {
		ws.ranges = slices.DeleteFunc(ws.ranges, func(w *window) bool { return w.holders == 0 })
	}
}
