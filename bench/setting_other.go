//go:build !linux

package main

// inMemoryFS reports whether dir is known to be on a file system with no disk behind it.
func inMemoryFS(string) bool { return false }
