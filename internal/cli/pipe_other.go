//go:build !windows

package cli

import (
	"errors"
	"syscall"
)

// isBrokenPipe reports whether a write has failed because its reader went away.
func isBrokenPipe(err error) bool { return errors.Is(err, syscall.EPIPE) }
