//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package pebbledb

import (
	"os"

	"golang.org/x/sys/unix"
)

// setFileLock takes or releases a flock, which on these systems conflicts with Pebble's lock.
func setFileLock(f *os.File, held bool) error {
	if held {
		return flock(f, unix.LOCK_EX)
	}
	return flock(f, unix.LOCK_UN)
}
