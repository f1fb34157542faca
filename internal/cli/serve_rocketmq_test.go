package cli_test

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/cli"
)

func TestServeOpensGatewaysWhenAsked(t *testing.T) {
	t.Parallel()
	s, keys := shell{T: t}, filepath.Join(t.TempDir(), "keys")
	dir := filepath.Join(t.TempDir(), "data")
	serve := "serve --listen 127.0.0.1:0 --dir " + dir
	s.fails(2, "--rocketmq-keys", serve+" --rocketmq-listen :0")
	s.fails(2, "cannot send the token", serve+" --rocketmq-listen 127.0.0.1:0 --token sesame")
	s.fails(2, "need --rocketmq", serve+" --rocketmq-strict")
	require.NoError(t, os.WriteFile(keys, []byte("shop sesame\n\nlonely\n"), 0o600))
	s.fails(2, "line 3", serve+" --rocketmq --rocketmq-keys "+keys)
	require.NoDirExists(t, dir)

	require.NoError(t, os.WriteFile(keys, []byte("\uFEFF# the shop\r\nshop sesame\r\n\r\n"), 0o600))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var listening struct{ RocketMQ []string }
	r := s.exec(ctx, cli.Process{Stdout: writerFunc(func(line []byte) (int, error) {
		defer stop()
		require.NoError(t, json.Unmarshal(line, &listening))
		for _, addr := range listening.RocketMQ {
			require.NoError(t, must(net.Dial("tcp", addr)).Close())
		}
		return len(line), nil
	})}, serve+" --json --rocketmq-listen 127.0.0.1:0,127.0.0.1:0 --rocketmq-keys "+keys)
	require.Zero(t, r.code, r.err)
	require.Len(t, listening.RocketMQ, 2)
}
