package main

import "syscall"

// inMemoryFS reports whether dir is known to be on a file system with no disk behind it.
func inMemoryFS(dir string) bool {
	const tmpfsMagic = 0x01021994
	var fs syscall.Statfs_t
	return syscall.Statfs(dir, &fs) == nil && fs.Type == tmpfsMagic
}
