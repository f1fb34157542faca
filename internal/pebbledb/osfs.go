package pebbledb

import (
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// descriptorWait is how long an operation waits for a file descriptor before it fails the store.
	descriptorWait  = 2 * time.Second
	descriptorRetry = 10 * time.Millisecond
)

// osFS is the operating system's filesystem, with a lock that lasts. It waits out a moment without file descriptors.
type osFS struct{ vfs.FS }

func (osFS) Lock(name string) (io.Closer, error) { return lockFile(name) }

func withDescriptor[T any](op func() (T, error)) (T, error) {
	for waited := time.Duration(0); ; waited += descriptorRetry {
		result, err := op()
		if waited >= descriptorWait || !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
			return result, err
		}
		time.Sleep(descriptorRetry)
	}
}

func (o osFS) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return withDescriptor(func() (vfs.File, error) { return o.FS.Create(name, c) })
}

func (o osFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	return withDescriptor(func() (vfs.File, error) { return o.FS.Open(name, opts...) })
}

func (o osFS) OpenReadWrite(name string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return withDescriptor(func() (vfs.File, error) { return o.FS.OpenReadWrite(name, c, opts...) })
}

func (o osFS) OpenDir(name string) (vfs.File, error) {
	return withDescriptor(func() (vfs.File, error) { return o.FS.OpenDir(name) })
}

func (o osFS) List(dir string) ([]string, error) {
	return withDescriptor(func() ([]string, error) { return o.FS.List(dir) })
}

// ReuseForWrite takes two steps, since only the second may be repeated.
func (o osFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	if err := o.Rename(from, to); err != nil {
		return nil, err
	}
	return o.OpenReadWrite(to, c)
}
