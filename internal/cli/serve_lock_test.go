package cli_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli"
)

func TestServeWaitsForItsPredecessorsLock(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	old := must(mq.Open(dir, nil))
	defer old.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	code := cli.Run(ctx, cli.Process{
		Args:   []string{"serve", "--listen", "127.0.0.1:0", "--dir", dir, "--wait-for-lock", "1min"},
		Getenv: func(string) string { return "" },
		Stdout: writerFunc(func(line []byte) (int, error) {
			stop()
			return len(line), nil
		}),
		Stderr: writerFunc(func(line []byte) (int, error) {
			if strings.Contains(string(line), "waiting for the directory") {
				assert.NoError(t, old.Close())
			}
			return len(line), nil
		}),
	})
	require.Zero(t, code)
}
