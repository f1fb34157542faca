//go:build !linux

package system

import "os"

func syncData(f *os.File) error { return f.Sync() }
