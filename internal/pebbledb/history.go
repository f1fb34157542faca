package pebbledb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/wal"

	"github.com/pocketmq/mq/storage"
)

// checkHistory replays the store, and makes sure that no batch is missing
// that was known to be on the disk. It changes no file, so a refused store can still be rescued.
//
// Pebble cannot be left to judge this. It takes damage near the end of its log or manifest for a
// torn write and silently drops what follows. And since walFS ignores its syncs, it takes a log
// that a power cut has torn for a damaged one. So the log is cut at its first gap, and the result is
// held against the marker, the progress file and the stamps that are still legible in it, on either side of the cut.
func (d *database) checkHistory(m marker, last progress, opts Options) (replayed, error) {
	logs, err := wal.Scan(wal.Dir{FS: d.wal, Dirname: d.dir})
	if err != nil {
		return replayed{}, err
	}
	promised := max(m.batches, last.promised(d.mount, logs))
	got, err := d.replay(opts)
	var later []string
	for _, log := range slices.Backward(logs) {
		_, path := log.SegmentLocation(0)
		synced, readErr := d.syncedIn(path)
		if readErr != nil {
			return got, readErr
		}
		promised = max(promised, synced)
		if torn(got, err) {
			d.wal.cut = cut{path, intactLength(log), later}
			got, err = d.replay(opts)
		}
		later = append(later, path)
		if !torn(got, err) {
			break
		}
	}
	switch {
	case err != nil && !errors.As(err, new(*fs.PathError)) || errors.Is(err, fs.ErrNotExist):
		// The disk answered, so it is the contents that Pebble objects to.
		return got, fmt.Errorf("%w: a file in %q is missing or damaged: %w", storage.ErrCorrupt, d.dir, err)
	case err != nil:
		return got, err
	case got.count != got.batch || got.batch < promised:
		cause := "a *.log or MANIFEST file has been removed, cut short or damaged"
		if _, ok := logs.Get(wal.NumWAL(last.Log)); !ok && last.Log != 0 {
			cause = fmt.Sprintf("%s.log is missing (the *.log files hold messages, and must never be cleaned up)", wal.NumWAL(last.Log))
		}
		return got, fmt.Errorf("%w: only %d of at least %d commits in %q can be read: %s",
			storage.ErrCorrupt, got.count, max(promised, got.batch), d.dir, cause)
	case got.exists && len(logs) == 0 && last.ID == storeID{}: // Pebble always leaves a log, and nothing says what it held.
		return got, fmt.Errorf("%w: %q has neither a *.log file nor %s (they hold messages, and must never be cleaned up)",
			storage.ErrCorrupt, d.dir, progressName)
	}
	return got, nil
}

// replayed is what a replay has found.
type replayed struct {
	stamp                  // the sum of all
	exists bool            // Pebble has been here before.
	files  map[string]bool // the names of the tables and blob files in use
}

// torn reports whether a replay may go better if the log ends earlier.
func torn(got replayed, err error) bool {
	return pebble.IsCorruptionError(err) || err == nil && got.count != got.batch
}

// dropBeyondCut removes the log files that follow a torn one, before their numbers are used again.
func (d *database) dropBeyondCut() (err error) {
	if len(d.wal.cut.later) == 0 {
		return nil
	}
	for _, path := range d.wal.cut.later {
		err = errors.Join(err, d.failStop.change(func() error { return d.reserve.Remove(path) }))
	}
	d.wal.cut.later = nil
	return errors.Join(err, syncDir(d.failStop, d.dir), d.failStop.Err())
}

// replay opens the store read-only and looks at it.
func (d *database) replay(opts Options) (sum replayed, err error) {
	o := d.pebbleOptions(opts)
	o.ReadOnly = true
	db, err := pebble.Open(d.dir, o)
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return sum, nil
	} else if err != nil {
		return sum, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	sum.exists = true
	sum.files, err = d.checkFiles(db)
	if err != nil {
		return sum, err
	}
	value, closer, err := db.Get(historyKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return sum, nil
	} else if err != nil {
		return sum, err
	}
	return sum, errors.Join(sum.MergeNewer(value), closer.Close())
}

// intactLength returns the offset at which the log's first unreadable record starts.
func intactLength(log wal.LogicalLog) int64 {
	r := log.OpenForRead()
	defer r.Close()
	for {
		_, offset, err := r.NextRecord()
		if err != nil {
			return offset.Physical
		}
	}
}

// syncedIn returns the highest batch that any legible stamp in a log file says was on the disk.
// Stamps left from the file's previous use promise less, and do no harm.
func (d *database) syncedIn(name string) (synced uint64, err error) {
	f, err := d.failStop.Open(name)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	buf := make([]byte, 256<<10)
	for at := int64(0); ; at += int64(len(buf) - stampSize) {
		n, err := f.ReadAt(buf, at)
		for rest := buf[:n]; ; rest = rest[len(d.id):] {
			i := bytes.Index(rest, d.id[:])
			if i < 0 {
				break
			}
			rest = rest[i:]
			if s, ok := parseStamp(rest); ok {
				synced = max(synced, s.synced)
			}
		}
		if errors.Is(err, io.EOF) || err == nil && n < len(buf) {
			return synced, nil
		} else if err != nil {
			return 0, err
		}
	}
}

// historyKey holds the sum of all stamps.
var historyKey = []byte{'h'}

// stamp is added to every batch. Pebble merges the stamps into one, in which count falls short of
// batch if batches are missing from the middle of the history.
type stamp struct {
	id     storeID
	batch  uint64 // this batch's number, from 1
	count  uint64 // how many stamps were merged into this one
	synced uint64 // a batch that was on the disk when this one was written
}

const stampSize = len(storeID{}) + 4*8

// appendTo writes synced twice, the second time inverted, because syncedIn reads it without the
// protection of Pebble's checksums.
func (s *stamp) appendTo(b []byte) []byte {
	b = append(b, s.id[:]...)
	for _, n := range [...]uint64{s.batch, s.count, s.synced, ^s.synced} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return b
}

func parseStamp(b []byte) (s stamp, ok bool) {
	if len(b) < stampSize {
		return s, false
	}
	b = b[copy(s.id[:], b):]
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }
	s.batch, s.count, s.synced = field(0), field(1), field(2)
	return s, s.synced == ^field(3)
}

var historyMerger = &pebble.Merger{
	Name: "pocketmq.history",
	Merge: func(_, value []byte) (pebble.ValueMerger, error) {
		sum := new(stamp)
		return sum, sum.MergeNewer(value)
	},
}

func (s *stamp) MergeNewer(value []byte) error {
	other, ok := parseStamp(value)
	if !ok {
		return fmt.Errorf("%w: malformed history stamp", storage.ErrCorrupt)
	}
	s.id, s.batch, s.count = other.id, max(s.batch, other.batch), s.count+other.count
	return nil
}

func (s *stamp) MergeOlder(value []byte) error { return s.MergeNewer(value) }

func (s *stamp) Finish(bool) ([]byte, io.Closer, error) { return s.appendTo(nil), nil, nil }
