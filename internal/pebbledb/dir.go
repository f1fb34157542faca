package pebbledb

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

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
