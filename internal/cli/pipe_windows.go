package cli

import (
	"errors"
	"syscall"
)

// The codes that package syscall does not name.
const (
	errorNoData           syscall.Errno = 232
	errorPipeNotConnected syscall.Errno = 233
)

// isBrokenPipe reports whether a write has failed because its reader went away.
func isBrokenPipe(err error) bool {
	code, _ := errors.AsType[syscall.Errno](err)
	return code == syscall.ERROR_BROKEN_PIPE || code == errorNoData || code == errorPipeNotConnected || code == syscall.EPIPE
}
