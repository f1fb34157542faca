//go:build unix

package load

import (
	"os"
	"runtime"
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

// PeakMiB returns the most memory that a process which has ended had resident.
func PeakMiB(p *os.ProcessState) float64 {
	peak := float64(p.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "darwin" { // counts bytes, where the others count KiB
		return peak / (1 << 20)
	}
	return peak / (1 << 10)
}
