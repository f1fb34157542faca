package pebbledb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"

	"github.com/pocketmq/mq/storage"
)

// readTables passes on what the tables hold, and notes the last batch in them.
func (s *salvager) readTables(ctx context.Context) error {
	blobs := &blobReader{disk: s.disk}
	defer blobs.close()
	tables := s.findTables()
	hasManifest := slices.ContainsFunc(tables, func(t table) bool { return t.listed })
	for _, t := range tables {
		if !t.listed {
			s.findBlobs(ctx, &t, blobs)
		}
		var stop error
		err := s.eachEntry(t.name, func(e entry) bool {
			stop = errors.Join(ctx.Err(), s.emitEntry(&t, e, blobs))
			if stamp, ok := parseStamp(e.value); ok && bytes.Equal(e.key, historyKey) {
				s.id, s.batch = stamp.id, max(s.batch, stamp.batch)
				if t.listed || !hasManifest {
					s.replayed = s.batch
				}
			}
			return stop == nil
		})
		if stop != nil {
			return stop
		}
		if err != nil {
			s.reportFile(t.name, err)
			s.Unknown = true
		}
	}
	return nil
}

func (s *salvager) emitEntry(t *table, e entry, blobs *blobReader) error {
	if e.handle == nil {
		return s.emit(e.kind, e.key, e.value)
	}
	if reference := int(e.handle.ReferenceID); reference < len(t.blobs) && t.blobs[reference] != "" {
		value, err := blobs.value(s.path(t.blobs[reference]), e.handle)
		if err == nil {
			return s.emit(e.kind, e.key, value)
		}
		s.reportFile(t.blobs[reference], err)
	}
	s.sink.Unreadable(e.key[1:])
	return nil
}

// findBlobs works out which files the references of an unlisted table stand for. A file is taken only if it alone has
// a fitting value in each place.
func (s *salvager) findBlobs(ctx context.Context, t *table, blobs *blobReader) {
	var candidates [][]string
	_ = s.eachEntry(t.name, func(e entry) bool { // The error comes again when the table is read.
		if e.handle == nil {
			return true
		}
		reference := int(e.handle.ReferenceID)
		for len(candidates) <= reference {
			candidates = append(candidates, s.named("", blobSuffix))
		}
		candidates[reference] = slices.DeleteFunc(candidates[reference], func(name string) bool {
			value, err := blobs.value(s.path(name), e.handle)
			return errors.Is(err, errNoSuchValue) || errors.Is(err, errUnreadableBlob) || err == nil && !s.sink.Fits(e.key[1:], value)
		})
		return ctx.Err() == nil
	})
	t.blobs = make([]string, len(candidates))
	for reference, names := range candidates {
		if len(names) == 1 {
			t.blobs[reference] = names[0]
		}
	}
}

// findAge finds the age of an unlisted table. It fails if nothing in it can be read.
func (s *salvager) findAge(t *table) error {
	t.oldest = math.MaxUint64
	err := s.eachEntry(t.name, func(e entry) bool {
		t.oldest, t.newest = min(t.oldest, e.seq), max(t.newest, e.seq)
		return true
	})
	if t.oldest <= t.newest {
		return nil
	}
	return errors.Join(err, storage.ErrCorrupt)
}

// entry is a change in a table.
type entry struct {
	kind       pebble.InternalKeyKind
	seq        pebble.SeqNum
	key, value []byte             // The value of a range delete is its end.
	handle     *blob.InlineHandle // set instead of the value if that lies in a blob file
}

// eachEntry visits a table's range deletes, and then the newest change of each key that they leave. If a block is damaged,
// it also visits the keys from the table's end back to the last such block, and then returns the error.
func (s *salvager) eachEntry(name string, visit func(entry) bool) error {
	f, err := s.disk.Open(s.path(name))
	if err != nil {
		return err
	}
	defer f.Close()
	return catchPanic(func() error {
		readable, err := sstable.NewSimpleReadable(f)
		if err != nil {
			return err
		}
		r, err := sstable.NewReader(context.Background(), readable, s.opts.MakeReaderOptions())
		if err != nil {
			return err
		}
		ranges, rangeErr := rangeDeletes(r)
		for _, e := range ranges {
			if !visit(e) {
				return nil
			}
		}
		uncovered := func(e entry) bool {
			i, _ := slices.BinarySearchFunc(ranges, e.key, func(r entry, key []byte) int { return cmp.Or(bytes.Compare(r.value, key), -1) })
			return i < len(ranges) && bytes.Compare(ranges[i].key, e.key) <= 0 && ranges[i].seq > e.seq || visit(e)
		}
		err = eachPoint(r, false, uncovered)
		if err != nil {
			_ = eachPoint(r, true, uncovered)
		}
		return errors.Join(rangeErr, err)
	})
}

// rangeDeletes returns those of a table in order. They do not overlap.
func rangeDeletes(r *sstable.Reader) (ranges []entry, err error) {
	it, err := r.NewRawRangeDelIter(context.Background(), sstable.NoFragmentTransforms, sstable.NoReadEnv)
	if it == nil || err != nil {
		return nil, err
	}
	defer it.Close()
	span, err := it.First()
	for ; span != nil; span, err = it.Next() {
		ranges = append(ranges, entry{kind: pebble.InternalKeyKindRangeDelete, seq: span.LargestSeqNum(), key: bytes.Clone(span.Start), value: bytes.Clone(span.End)})
	}
	return ranges, err
}

// eachPoint visits the changes to single keys, so that the newest of each comes last.
func eachPoint(r *sstable.Reader, backward bool, visit func(entry) bool) error {
	var handle *blob.InlineHandle
	it, err := r.NewIter(sstable.NoTransforms, nil, nil, captureHandles(&handle))
	if err != nil {
		return err
	}
	defer it.Close()
	first, next := it.First, it.Next
	if backward {
		first, next = it.Last, it.Prev
	}
	var previous []byte
	for kv := first(); kv != nil; kv = next() {
		value, _, err := kv.Value(nil)
		if err != nil {
			return err
		}
		e := entry{kv.Kind(), kv.SeqNum(), kv.K.UserKey, value, handle}
		superseded := !backward && bytes.Equal(e.key, previous)
		if !superseded && !visit(e) {
			return nil
		}
		handle = nil
		previous = append(previous[:0], e.key...)
	}
	return it.Error()
}
