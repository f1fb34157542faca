package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// withTempDir calls fn with a new directory in parent, and then removes it.
func withTempDir(parent string, fn func(dir string) error) error {
	dir, err := os.MkdirTemp(parent, "pocketmq-bench-")
	if err != nil {
		return err
	}
	return errors.Join(fn(dir), os.RemoveAll(dir))
}

// copyFiles copies the tree at src into dst, and leaves the copy on disk and in the page cache.
func copyFiles(dst, src string) error {
	if err := os.CopyFS(dst, os.DirFS(src)); err != nil {
		return err
	}
	return syncFiles(dst)
}

// syncFiles writes out the files under dir, so that the kernel will not do it during a run.
func syncFiles(dir string) error {
	return filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	})
}
