package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pocketmq/mq/internal/errs"
)

// claimFile is the store's lock file. Creating it first decides which of two backups into one place may write
// there, and clean up.
const claimFile = "LOCK"

// claimDir makes dir an empty directory of the caller's. Undo, which is never nil, puts back what was there.
func claimDir(dir string) (undo func() error, err error) {
	var made []string // innermost first
	claimed := false
	undo = func() (err error) {
		if claimed {
			err = emptyDir(dir)
		}
		for _, path := range made {
			_ = os.Remove(path) // fails if it was never made, or somebody else has put something there
		}
		return err
	}
	if dir == "" {
		return undo, errs.Invalid("the directory's name is empty")
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return undo, errs.Invalid("%q is a file; choose an empty or new directory", dir)
	}
	for path := filepath.Clean(dir); !slices.Contains(made, path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, path)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return undo, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return undo, err
	}
	if len(entries) > 0 {
		return undo, errs.Invalid("%q holds files, such as %q; choose an empty or new directory", dir, entries[0].Name())
	}
	claim, err := os.OpenFile(filepath.Join(dir, claimFile), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return undo, errs.Invalid("%q is in use; choose an empty or new directory", dir)
	} else if err != nil {
		return undo, err
	}
	claimed = true
	return undo, claim.Close()
}

// emptyDir removes a store's files, the claim last.
func emptyDir(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != claimFile && entry.Type().IsRegular() {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(filepath.Join(dir, claimFile)))
}
