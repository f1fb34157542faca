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
	// progressName sorts before the logs, so a copy that goes by name does not promise more than its logs hold.
	progressName = "000000.commits"
	// progressPause is the least time between two notes of unsynced batches, which keeps their cost to about a percent.
	progressPause = time.Millisecond
)

// progress says how far the log has come. It is noted only once it is true, so any version of it that survives a power
// cut is true as well, and it needs no sync.
type progress struct {
	ID      storeID
	Synced  uint64 // a batch that is on the disk
	Written uint64 // a batch that the operating system has
	Log     uint64 // a file that is in the directory on the disk, and after which no batch up to Written lies
	Mount   uint64 // see mountID; zero if unknown
}

func (e *progress) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, e) // never fails
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// promised returns the number of batches that no crash since can have lost. A power cut may take unsynced batches, but
// not their file, and none has happened while the filesystem stayed mounted.
func (e *progress) promised(mount uint64, logs wal.Logs) uint64 {
	_, hasLog := logs.Get(wal.NumWAL(e.Log))
	if !hasLog || mount != 0 && mount == e.Mount {
		return e.Written
	}
	return e.Synced
}

// readProgress returns what the progress file says of a store, or nothing if the file is missing, torn or another store's.
func readProgress(disk vfs.FS, dir string, id storeID) (e progress, err error) {
	f, err := disk.Open(disk.PathJoin(dir, progressName))
	if errors.Is(err, fs.ErrNotExist) {
		return e, nil
	} else if err != nil {
		return e, err
	}
	data, err := io.ReadAll(io.LimitReader(f, int64(len(e.encode()))))
	_, _ = binary.Decode(data, binary.LittleEndian, &e) // a short file fails the comparison
	if !slices.Equal(data, e.encode()) || e.ID != id {
		e = progress{}
	}
	return e, errors.Join(err, f.Close())
}

// progressFile keeps the progress in a file of its own. Without it, a log that has been removed or cut would look like one
// that was never written. It lies on a failStopFS, so nothing is noted after a failure.
type progressFile struct {
	mu    sync.Mutex
	file  vfs.File
	noted progress
	at    time.Time
}

// startProgress withdraws, for good, what was noted of unsynced batches. A power cut may have taken them, and their file is
// about to go.
func (d *database) startProgress(last progress) {
	p := &d.progress
	p.file, _ = d.failStop.OpenReadWrite(d.path(progressName), vfs.WriteCategoryUnspecified)
	p.noted = progress{ID: d.id, Synced: last.Synced, Written: last.Synced, Mount: d.mount}
	_, _ = p.file.WriteAt(p.noted.encode(), 0)
	_ = p.file.Sync()
}

// noteProgress records that batches have been written or synced. Unless there is news of a sync or a file, it may let that wait.
func (d *database) noteProgress() {
	p := &d.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.noted
	now.Synced = max(now.Synced, d.synced.Load())
	now.Written = d.written.Load() // before Log, which may then be later but not earlier
	now.Log = d.wal.current.Load()
	urgent := now.Synced != p.noted.Synced || now.Log != p.noted.Log
	if urgent || now != p.noted && d.mount != 0 && time.Since(p.at) >= progressPause {
		_, _ = p.file.WriteAt(now.encode(), 0)
		p.noted = now
		p.at = time.Now()
	}
}
