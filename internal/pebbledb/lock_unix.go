//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package pebbledb

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// lockFile takes two locks, each of which belongs to an open file. Pebble's belongs to the process, which loses it by
// closing any descriptor of the file, as every copy of the directory does.
//
// The lock on the directory holds even if the file is removed. The one on the file also reaches other machines, on a
// network filesystem, and excludes a process that takes Pebble's.
func lockFile(name string) (io.Closer, error) {
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	// Any other error means that this filesystem does not lock directories.
	if err := flock(dir, unix.LOCK_EX); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(err, dir.Close())
	}
	// Closing alone would leave a lock with any child process that is between fork and exec.
	unlockDir := func() error {
		_ = flock(dir, unix.LOCK_UN)
		return dir.Close()
	}
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, errors.Join(err, unlockDir())
	}
	if err := setFileLock(file, true); err != nil {
		if !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, unix.EACCES) {
			err = &fs.PathError{Op: "lock", Path: name, Err: err}
		}
		return nil, errors.Join(err, file.Close(), unlockDir())
	}
	return closerFunc(func() error { return errors.Join(setFileLock(file, false), file.Close(), unlockDir()) }), nil
}

func flock(f *os.File, how int) error { return unix.Flock(int(f.Fd()), how|unix.LOCK_NB) }

// closerFunc makes an io.Closer of a function.
type closerFunc func() error

func (f closerFunc) Close() error { return f() }
