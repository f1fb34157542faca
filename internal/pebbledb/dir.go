package pebbledb

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

const (
	lockName = "LOCK"
	// lockRetry is the pause between two tries at the lock, for which there is no portable way to wait.
	lockRetry = 20 * time.Millisecond
)

// Dir is a store's directory, locked. The lock outlasts the stores that are opened in it, so that one which has failed
// can be replaced without letting another process in. Its methods must not be called concurrently.
type Dir struct {
	disk  vfs.FS
	path  string
	opts  Options
	lock  io.Closer // nil once closed
	mount uint64    // see mountID
	id    storeID   // of the store that has been open here, or zero
	// confirmed is the last batch that the store has reported as written, which it must still have when it is opened again.
	confirmed uint64
}

// LockDir locks a directory of the operating system, and creates it if it is missing. It returns [storage.ErrLocked] if
// the directory is still locked after wait, and [storage.ErrForeign] if it holds other files.
func LockDir(path string, wait time.Duration, opts Options) (*Dir, error) {
	path, err := makeDir(path)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	for tries := 0; ; tries++ {
		dir, err := lockDir(osFS{vfs.Default}, path, opts)
		if err == nil {
			dir.mount = mountID(path)
		}
		if !errors.Is(err, storage.ErrLocked) {
			return dir, err
		}
		left := wait - time.Since(began)
		switch {
		case wait <= 0:
			return nil, err
		case left <= 0:
			return nil, fmt.Errorf("after waiting for %v: %w", wait, err)
		case tries == 0:
			opts.logger().Info("waiting for the directory, which is open elsewhere", "dir", path, "limit", wait)
		}
		time.Sleep(min(left, lockRetry))
	}
}

// makeDir creates a directory, and returns a name for it that depends on neither the working directory nor a link.
func makeDir(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return "", fmt.Errorf("%w: %q is a file, not a directory", storage.ErrForeign, path)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", err
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

func lockDir(disk vfs.FS, path string, opts Options) (*Dir, error) {
	if err := refuseForeign(disk, path); err != nil {
		return nil, err
	}
	lock, err := takeLock(disk, path)
	if err != nil {
		return nil, err
	}
	return &Dir{disk: disk, path: path, opts: opts, lock: lock}, nil
}

func takeLock(disk vfs.FS, path string) (io.Closer, error) {
	lock, err := disk.Lock(disk.PathJoin(path, lockName))
	if err != nil && !errors.As(err, new(*fs.PathError)) { // which would mean that locking could not even be tried
		return nil, fmt.Errorf("%w: %q is already open, in this process or another (%w)", storage.ErrLocked, path, err)
	}
	return lock, err
}

// Open opens the store, and creates it if the directory is empty. Close one store before opening the next, which has
// to be the same: if its files have gone meanwhile, that is [storage.ErrCorrupt].
func (dir *Dir) Open() (*DB, error) {
	if dir.lock == nil {
		return nil, storage.ErrClosed
	}
	d, err := open(dir)
	if err != nil {
		return nil, err
	}
	dir.id = d.id
	return d, nil
}

// Close releases the lock. Close the store first. Repeating it is harmless.
func (dir *Dir) Close() error {
	lock := dir.lock
	if lock == nil {
		return nil
	}
	dir.lock = nil
	return lock.Close()
}
