// Package sample decides how much of a sweep, a matrix or a random test one run takes.
//
// A run takes everything if POCKETMQ_TEST_LONG is set. Otherwise it takes a share, which depends only on the text of
// POCKETMQ_TEST_SEED and on whether the race detector is on. So the same command takes the same share again.
package sample

import (
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"os"
	"runtime/debug"
	"slices"
	"sync"
)

// Long reports whether this run takes everything.
func Long() bool { return os.Getenv("POCKETMQ_TEST_LONG") != "" }

// Race reports whether the race detector is on, which makes a test up to ten times slower.
var Race = sync.OnceValue(func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
})

// Size returns long in a long run, and short in any other.
func Size[T any](short, long T) T {
	if Long() {
		return long
	}
	return short
}

// Every returns a function that reports whether this run takes case i of the named sweep. It takes one in every n
// consecutive cases, or all of them in a long run.
func Every(n int, name string) func(i int) bool {
	sum := sha256.Sum256([]byte(os.Getenv("POCKETMQ_TEST_SEED") + "/" + name))
	turn := int(binary.BigEndian.Uint64(sum[:]) % uint64(n))
	long := Long()
	return func(i int) bool { return long || i%n == turn }
}

// OneIn reports whether this run takes the named case, which about one seed in n does, and every long run.
func OneIn(n int, name string) bool { return Every(n, name)(0) }

// Flag defines a flag whose default is Size(short, long). The result must be called in a test, since only then does
// "go test" note that its cached result depends on the environment.
func Flag(name string, short, long int, usage string) func() int {
	value := flag.Int(name, -1, usage)
	return func() int {
		if *value < 0 {
			return Size(short, long)
		}
		return *value
	}
}
