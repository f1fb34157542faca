package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

// Store is a locked directory with the database that is open in it. The lock outlasts a database that has failed, so
// that Reopen can replace it without letting another process in.
type Store struct {
	disk  vfs.FS
	path  string
	opts  Options
	mount uint64 // see mountID

	db atomic.Pointer[database] // It is a closed one after Reopen has failed.

	mu   sync.Mutex // orders Reopen and Close
	lock io.Closer  // nil once closed
}

// Open locks a directory of any filesystem, which must exist, and opens the store there. It creates one if the directory
// is empty.
func Open(disk vfs.FS, path string, opts Options) (*Store, error) {
	lock, err := lockDir(disk, path)
	if err != nil {
		return nil, err
	}
	return start(&Store{disk: disk, path: path, opts: opts, lock: lock})
}

// OpenDir is Open for a directory of the operating system, which it creates if it is missing. It returns
// [storage.ErrLocked] if the directory is still locked after wait, and [storage.ErrForeign] if it holds other files.
func OpenDir(path string, wait time.Duration, opts Options) (*Store, error) {
	path, err := makeDir(path)
	if err != nil {
		return nil, err
	}
	lock, err := awaitLock(path, wait, opts.logger())
	if err != nil {
		return nil, err
	}
	return start(&Store{disk: osFS{vfs.Default}, path: path, opts: opts, mount: mountID(path), lock: lock})
}

// start opens the first database of s, and releases the lock if that fails.
func start(s *Store) (*Store, error) {
	if err := s.openDatabase(); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	return s, nil
}

// Reopen returns [storage.ErrCorrupt] if the files are no longer those of the same store, or lack a confirmed batch.
func (s *Store) Reopen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock == nil {
		return storage.ErrClosed
	}
	_ = s.db.Load().Close() // Opening finds out whether anything is missing.
	return s.openDatabase()
}

func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock == nil {
		return nil
	}
	err := errors.Join(s.db.Load().Close(), s.lock.Close())
	s.lock = nil
	return err
}

func (s *Store) Get(key []byte) ([]byte, error) { return s.db.Load().Get(key) }

func (s *Store) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	return s.db.Load().Scan(r, visit)
}

func (s *Store) Apply(b *storage.Batch, d storage.Durability) error { return s.db.Load().Apply(b, d) }

func (s *Store) Sync() error { return s.Apply(&storage.Batch{}, storage.Synced) }

func (s *Store) Compact(ctx context.Context, start, end []byte) error {
	return s.db.Load().Compact(ctx, start, end)
}

func (s *Store) FreeBytes() (int64, error) { return s.db.Load().FreeBytes() }

func (s *Store) Snapshot() (storage.Store, error) { return s.db.Load().Snapshot() }

const (
	lockName = "LOCK"
	// lockRetry is the pause between two tries at the lock, for which there is no portable way to wait.
	lockRetry = 20 * time.Millisecond
)

// awaitLock locks a directory of the operating system, and waits while somebody else has it.
func awaitLock(path string, wait time.Duration, log *slog.Logger) (io.Closer, error) {
	began := time.Now()
	for tries := 0; ; tries++ {
		lock, err := lockDir(osFS{vfs.Default}, path)
		if !errors.Is(err, storage.ErrLocked) {
			return lock, err
		}
		left := wait - time.Since(began)
		switch {
		case wait <= 0:
			return nil, err
		case left <= 0:
			return nil, fmt.Errorf("after waiting for %v: %w", wait, err)
		case tries == 0:
			log.Info("waiting for the directory, which is open elsewhere", "dir", path, "limit", wait)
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

func lockDir(disk vfs.FS, path string) (io.Closer, error) {
	if err := refuseForeign(disk, path); err != nil {
		return nil, err
	}
	return takeLock(disk, path)
}

func takeLock(disk vfs.FS, path string) (io.Closer, error) {
	lock, err := disk.Lock(disk.PathJoin(path, lockName))
	if err != nil && !errors.As(err, new(*fs.PathError)) { // which would mean that locking could not even be tried
		return nil, fmt.Errorf("%w: %q is already open, in this process or another (%w)", storage.ErrLocked, path, err)
	}
	return lock, err
}

// refuseForeign fails if dir has no marker but holds files. It overlooks what a fresh volume, a file
// manager or an interrupted Open leaves behind.
func refuseForeign(disk vfs.FS, dir string) error {
	names, err := disk.List(dir)
	if err != nil || slices.Contains(names, MarkerName) {
		return err
	}
	if slices.Contains(names, progressName) {
		return classify(fmt.Errorf("%w: the file %s is missing from %q", storage.ErrCorrupt, MarkerName, dir))
	}
	harmless := []string{lockName, markerTemp, "lost+found", ".DS_Store", ".gitkeep", ".gitignore"}
	slices.Sort(names)
	for _, name := range names {
		if !slices.Contains(harmless, name) {
			return fmt.Errorf("%w: %q holds other files, such as %q; choose an empty or new directory", storage.ErrForeign, dir, name)
		}
	}
	return nil
}

var pebbleFile = regexp.MustCompile(`^(\d{6,}\.(sst|blob|log)|(MANIFEST|OPTIONS)-\d+|marker\.(manifest|format-version)\..*|.*\.dbtmp)$`)

// IsStoreFile reports whether a name is one that a store gives to its files.
func IsStoreFile(name string) bool {
	return pebbleFile.MatchString(name) || slices.Contains([]string{MarkerName, markerTemp, progressName, lockName, openingReserve, writingReserve}, name)
}
