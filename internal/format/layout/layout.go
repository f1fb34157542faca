// Package layout names the directories of shards. A broker's own directory is shard 0, and each other shard is a broker's
// directory below it.
package layout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// Parent returns the directory that has those of the shards.
func Parent(dir string) string { return filepath.Join(dir, "shards") }

// Shard returns the directory of one within Parent. Shard 0 has that only on a node which it has left and come back to.
func Shard(dir string, shard int) string { return filepath.Join(Parent(dir), strconv.Itoa(shard)) }

// Node returns the directory of a node's own store, which a backup lacks.
func Node(dir string) string { return filepath.Join(Parent(dir), "node") }

// HasNode reports whether a directory belongs to a node of a cluster with several shards.
func HasNode(dir string) bool {
	_, err := os.Stat(Node(dir))
	return err == nil
}

// Shards returns the sorted numbers of those that have a directory within Parent.
func Shards(dir string) (shards []int, err error) {
	entries, err := os.ReadDir(Parent(dir))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	for _, e := range entries {
		if n, err := strconv.ParseUint(e.Name(), 10, 6); err == nil && strconv.Itoa(int(n)) == e.Name() {
			shards = append(shards, int(n))
		}
	}
	slices.Sort(shards)
	return shards, err
}
