//go:build linux

package main

import (
	"fmt"
	"os"
	"syscall"
)

func usage() (u syscall.Rusage) {
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only for a bad argument
	return u
}

func peakMiB() float64 { return float64(usage().Maxrss) / 1024 }

// writtenBytes is what the process has caused to be sent to the disk.
func writtenBytes() int64 { return usage().Oublock * 512 }

func residentMiB() (float64, error) {
	text, err := os.ReadFile("/proc/self/statm")
	var size, resident int
	if err == nil {
		_, err = fmt.Sscan(string(text), &size, &resident)
	}
	return float64(resident*os.Getpagesize()) / (1 << 20), err
}
