//go:build unix

package load

import (
	"syscall"
	"time"
)

// CPUTime returns the user and system time of this process, or 0 if it is unknown.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return 0
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
