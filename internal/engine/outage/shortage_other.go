//go:build !windows

package outage

import "syscall"

// shortages has the errors for a lack of space, descriptors or memory.
var shortages = []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}
