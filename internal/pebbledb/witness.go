package pebbledb

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

const (
	// witnessName sorts before the logs, so a copy that goes by name does not promise more than its logs hold.
	witnessName = "000000.commits"
	// witnessPause is the least time between two notes of unsynced batches, which keeps their cost to about a percent.
	witnessPause = time.Millisecond
)

// extent says how far the log has come. It is noted only once it is true, so any version of it that survives a power
// cut is true as well, and it needs no sync.
type extent struct {
	ID      storeID
	Synced  uint64 // a batch that is on the disk
	Written uint64 // a batch that the operating system has
	Log     uint64 // a file that is in the directory on the disk, and after which no batch up to Written lies
	Mount   uint64 // see mountID; zero if unknown
}

func (e *extent) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, e) // never fails
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// promised returns the number of batches that no crash since can have lost. A power cut may take unsynced batches, but
// not their file, and none has happened while the filesystem stayed mounted.
func (e *extent) promised(mount uint64, logs wal.Logs) uint64 {
	_, hasLog := logs.Get(wal.NumWAL(e.Log))
	if !hasLog || mount != 0 && mount == e.Mount {
		return e.Written
	}
	return e.Synced
}

// readExtent returns what the witness file says of a store, or nothing if the file is missing, torn or another store's.
func readExtent(disk vfs.FS, dir string, id storeID) (e extent, err error) {
	f, err := disk.Open(disk.PathJoin(dir, witnessName))
	if errors.Is(err, fs.ErrNotExist) {
		return e, nil
	} else if err != nil {
		return e, err
	}
	data, err := io.ReadAll(io.LimitReader(f, int64(len(e.encode()))))
	_, _ = binary.Decode(data, binary.LittleEndian, &e) // a short file fails the comparison
	if !slices.Equal(data, e.encode()) || e.ID != id {
		e = extent{}
	}
	return e, errors.Join(err, f.Close())
}

// witness keeps the extent in a file of its own. Without it, a log that has been removed or cut would look like one
// that was never written. It lies on a latchFS, so nothing is noted after a failure.
type witness struct {
	mu    sync.Mutex
	file  vfs.File
	noted extent
	at    time.Time
}

// startWitness withdraws, for good, what was noted of unsynced batches. A power cut may have taken them, and their file is
// about to go.
func (d *DB) startWitness(last extent) {
	w := &d.witness
	w.file, _ = d.latch.OpenReadWrite(d.latch.PathJoin(d.dir, witnessName), vfs.WriteCategoryUnspecified)
	w.noted = extent{ID: d.id, Synced: last.Synced, Written: last.Synced, Mount: d.mount}
	_, _ = w.file.WriteAt(w.noted.encode(), 0)
	_ = w.file.Sync()
}

// note records that batches have been written or synced. Unless there is news of a sync or a file, it may let that wait.
func (d *DB) note() {
	w := &d.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.noted
	now.Synced = max(now.Synced, d.synced.Load())
	now.Written = d.written.Load() // before Log, which may then be later but not earlier
	now.Log = d.wal.current.Load()
	urgent := now.Synced != w.noted.Synced || now.Log != w.noted.Log
	if urgent || now != w.noted && d.mount != 0 && time.Since(w.at) >= witnessPause {
		_, _ = w.file.WriteAt(now.encode(), 0)
		w.noted, w.at = now, time.Now()
	}
}
