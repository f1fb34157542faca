//go:build unix

package pebbledb_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/pebbledb"
)

func TestMomentWithoutDescriptorsFailsNothing(t *testing.T) {
	if os.Getenv("FEW_DESCRIPTORS") == "" { // The limit is the whole process's.
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "FEW_DESCRIPTORS=1")
		out, err := child.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return
	}
	s, err := pebbledb.OpenDir(t.TempDir(), 0, pebbledb.Options{MemoryBytes: 1 << 20})
	require.NoError(t, err)
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	time.AfterFunc(200*time.Millisecond, func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) })
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: limit.Max}))
	load(t, s, 0, 1000, 1024)
	require.NoError(t, s.Close())
}
