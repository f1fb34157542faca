package simdisk

import (
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// space is the size of a disk.
type space struct {
	capacity  atomic.Int64
	overflows atomic.Int64
	growing   sync.Mutex // keeps two writes from taking the same room
}

// SetCapacity limits the total size of the files. A write that would exceed it stores what fits, and fails with
// ENOSPC. Zero means no limit, which is also how a disk starts after a crash.
func (d *Disk) SetCapacity(bytes int64) { d.capacity.Store(bytes) }

// Overflows counts the writes that have failed for lack of room.
func (d *Disk) Overflows() int64 { return d.overflows.Load() }

// limitedFS keeps the files within the disk's capacity.
type limitedFS struct {
	vfs.FS
	disk *Disk
}

func (l limitedFS) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	capacity := l.disk.capacity.Load()
	if capacity == 0 {
		return l.FS.GetDiskUsage(path)
	}
	used := min(l.disk.Size(""), capacity)
	return vfs.DiskUsage{AvailBytes: uint64(capacity - used), TotalBytes: uint64(capacity), UsedBytes: uint64(used)}, nil
}

func (l limitedFS) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := l.FS.Create(name, c)
	return l.limit(name, f, err)
}

func (l limitedFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := l.FS.ReuseForWrite(from, to, c)
	return l.limit(to, f, err)
}

func (l limitedFS) OpenReadWrite(name string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := l.FS.OpenReadWrite(name, c, opts...)
	return l.limit(name, f, err)
}

func (l limitedFS) limit(name string, f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return &limitedFile{File: f, disk: l.disk, name: name}, nil
}

type limitedFile struct {
	vfs.File
	disk     *Disk
	name     string
	position int64
}

func (f *limitedFile) Write(p []byte) (int, error) {
	n, err := f.write(p, f.position, f.File.Write)
	f.position += int64(n)
	return n, err
}

func (f *limitedFile) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(p, offset, func(p []byte) (int, error) { return f.File.WriteAt(p, offset) })
}

// write passes on as much of p as there is room for. Overwriting takes none.
func (f *limitedFile) write(p []byte, offset int64, write func([]byte) (int, error)) (int, error) {
	d := f.disk
	capacity := d.capacity.Load()
	if capacity == 0 {
		return write(p)
	}
	d.growing.Lock()
	defer d.growing.Unlock()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	room := info.Size() - offset
	if room < int64(len(p)) {
		room += max(capacity-d.Size(""), 0)
	}
	if room >= int64(len(p)) {
		return write(p)
	}
	d.overflows.Add(1)
	n := 0
	if room > 0 {
		n, _ = write(p[:room]) // The lack of room is the error to report.
	}
	return n, &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
}
