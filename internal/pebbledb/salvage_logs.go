package pebbledb

import (
	"bytes"
	"context"
	"io"
	"math"

	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"

	"github.com/pocketmq/mq/storage"
)

// readLogs passes on the batches that the tables lack, from either side of any damage.
func (s *salvager) readLogs(ctx context.Context, logs wal.Logs) error {
	view := &tailFS{FS: s.disk}
	views, err := wal.Scan(wal.Dir{FS: view, Dirname: s.dir})
	if err != nil {
		return err
	}
	for i, log := range views[:min(len(views), len(logs))] {
		_, path := logs[i].SegmentLocation(0)
		size, err := log.PhysicalSize()
		if err != nil {
			s.reportFile(s.disk.PathBase(path), err)
		}
		for view.from = 0; view.from < int64(size); {
			read, err := s.readBatches(ctx, log, func() {
				if view.from > 0 {
					s.reportFile(s.disk.PathBase(path), storage.ErrCorrupt)
				}
			})
			if err != nil {
				return err
			}
			view.from += read/logBlockBytes*logBlockBytes + logBlockBytes
		}
	}
	return nil
}

// readBatches reads up to the first record that it cannot, and returns where that is. It calls found for each new batch.
func (s *salvager) readBatches(ctx context.Context, log wal.LogicalLog, found func()) (int64, error) {
	r := log.OpenForRead()
	defer r.Close()
	var batch bytes.Buffer
	for ctx.Err() == nil {
		record, offset, err := r.NextRecord()
		if err == nil {
			batch.Reset()
			_, err = batch.ReadFrom(record)
		}
		if err != nil {
			return offset.Physical, nil //nolint:nilerr // The numbers of the batches show what is missing.
		}
		// The stamp is the last thing in a batch.
		stamp, ok := parseStamp(batch.Bytes()[max(batch.Len()-stampSize, 0):])
		if !ok || stamp.batch <= s.replayed {
			continue
		}
		found()
		if stamp.batch > s.batch+1 {
			s.Unknown = true
		}
		s.id, s.batch, s.replayed = stamp.id, max(s.batch, stamp.batch), stamp.batch
		if err := s.emitBatch(batchrepr.Read(batch.Bytes())); err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

func (s *salvager) emitBatch(r batchrepr.Reader) error {
	for {
		kind, key, value, ok, err := r.Next()
		if !ok {
			return err
		}
		if err := s.emit(kind, key, value); err != nil {
			return err
		}
	}
}

// tailFS shows each file from an offset on.
type tailFS struct {
	vfs.FS
	from int64
}

func (t *tailFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := t.FS.Open(name, opts...)
	if err != nil {
		return nil, err
	}
	return shortFile{f, io.NewSectionReader(f, t.from, math.MaxInt64-t.from)}, nil
}
