package pebbledb

import (
	"fmt"
	"hash/fnv"
	"os"

	"golang.org/x/sys/unix"
)

// mountID identifies a directory for as long as the machine stays up and its filesystem stays mounted, and so for as long
// as unsynced writes cannot have been lost. It is zero if that cannot be told.
func mountID(dir string) uint64 {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return 0
	}
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_INO|unix.STATX_MNT_ID|unix.STATX_MNT_ID_UNIQUE, &stat); err != nil {
		return 0
	}
	hash := fnv.New64a()
	_, _ = fmt.Fprintln(hash, string(boot), stat.Mnt_id, stat.Dev_major, stat.Dev_minor, stat.Ino)
	return hash.Sum64()
}
