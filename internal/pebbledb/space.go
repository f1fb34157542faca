package pebbledb

import (
	"io/fs"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// FreeBytes leaves out what is owed to the reserve.
func (d *database) FreeBytes() (int64, error) {
	free, err := d.reserve.available()
	return max(free-d.reserve.missing(), 0), err
}

// admit refuses a batch that the reserve for opening would not cover, unless it fits into both the log and a table.
func (d *database) admit(size int64) error {
	if size > d.memtableBytes/2 && d.reserve.below(2*size-d.reserve.held(&d.reserve.writing)) {
		return &fs.PathError{Op: "write", Path: d.dir, Err: syscall.ENOSPC}
	}
	return nil
}

// makeRoomToOpen gives up the reserve if the disk is nearly full, and removes the tables and blob files that are not in
// use, such as those of the flush that filled it. Pebble would remove them only after a flush of its own.
func (d *database) makeRoomToOpen(inUse map[string]bool) {
	if !d.reserve.below(2 * d.reserve.size) {
		d.reserve.refill()
		return
	}
	d.reserve.release(openingReserve, &d.reserve.opening)
	d.reserve.release(writingReserve, &d.reserve.writing)
	names, _ := d.failStop.List(d.dir) // failStopFS keeps any error
	for _, name := range names {
		if strings.HasPrefix(name, manifestPrefix) { // A power cut must not bring back a version that uses those files.
			f, _ := d.failStop.OpenReadWrite(d.path(name), vfs.WriteCategoryUnspecified)
			_ = f.Sync()
			_ = f.Close()
		}
	}
	_ = syncDir(d.failStop, d.dir)
	for _, name := range names {
		if (strings.HasSuffix(name, tableSuffix) || strings.HasSuffix(name, blobSuffix)) && !inUse[name] {
			_ = d.failStop.Remove(d.path(name))
		}
	}
}
