//go:build !linux

package pebbledb

// mountID is zero, since it cannot be told here whether unsynced writes may have been lost.
func mountID(string) uint64 { return 0 }
