package pebbledb

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// setFileLock takes or releases an open file description lock. On Linux, flock would not conflict with Pebble's lock.
func setFileLock(f *os.File, held bool) error {
	lock := unix.Flock_t{Type: unix.F_UNLCK}
	if held {
		lock.Type = unix.F_WRLCK
	}
	err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &lock)
	if errors.Is(err, unix.EINVAL) { // Some sandboxes lack such locks, and there only the directory's lock is sure to last.
		return unix.FcntlFlock(f.Fd(), unix.F_SETLK, &lock)
	}
	return err
}
