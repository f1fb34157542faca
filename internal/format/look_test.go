package format

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/cli"
)

func run(t *testing.T, dir string, args ...string) string {
	var out, complaints bytes.Buffer
	code := cli.Run(t.Context(), cli.Process{
		Args: append(args, "--dir", dir), Stdin: strings.NewReader(""), Stdout: &out, Stderr: &complaints, Getenv: func(string) string { return "" },
	})
	require.Zero(t, code, "%s: %s", args, &complaints)
	return out.String()
}

// A week later, opening the broker would delete messages for their age.
func TestCommandsThatOnlyLookLeaveAnOldDirectoryAsItIs(t *testing.T) {
	eachOlderVersion(t, func(t *testing.T, version int) {
		dir, k := unpackBroker(t, load(t, version, "broker"))
		before, backup := contents(t, os.DirFS(dir)), filepath.Join(t.TempDir(), "backup")
		synctest.Test(t, func(t *testing.T) {
			sleepUntil(7 * 24 * time.Hour)
			for _, line := range []string{
				"stats", "topics list", "topics show mixed", "groups list", "groups show ordering", "groups retrying ordering",
				"dead list", "tx list", "tail mixed", "find order-1", "trace " + string(k.IDs["traced"]),
			} {
				run(t, dir, strings.Fields(line)...)
			}
			require.Contains(t, run(t, dir, "verify"), "No flaw")
			exported := run(t, dir, "export", "mixed")
			require.Contains(t, exported, strings.Repeat("b", 100))
			require.NotContains(t, exported, "stale")
			run(t, dir, "backup", backup)
		})
		require.Equal(t, before, contents(t, os.DirFS(dir)))
		require.Equal(t, before, contents(t, os.DirFS(backup)))
	})
}
