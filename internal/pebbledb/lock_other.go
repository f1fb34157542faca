//go:build !(linux || darwin || dragonfly || freebsd || netbsd || openbsd)

package pebbledb

import (
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// lockFile takes Pebble's lock. On Windows that is an unshared handle, so nobody else can open or remove the file.
func lockFile(name string) (io.Closer, error) { return vfs.Default.Lock(name) }
