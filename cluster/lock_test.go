package cluster_test

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
)

// onWaiting is a log that calls a function when it hears of a wait for the directory.
type onWaiting func()

func (f onWaiting) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "waiting for the directory") {
		f()
	}
	return len(line), nil
}

func TestNodeWaitsForItsPredecessorsLock(t *testing.T) {
	root, cfg := t.TempDir(), cluster.Config{ID: "a", Peers: freePeers("a"), ElectionTimeout: 50 * time.Millisecond}
	old := open(t, root, "a", cfg)
	send(t, old.Broker(), "kept")
	_, err := cluster.Open(filepath.Join(root, "a"), cfg)
	require.ErrorIs(t, err, mq.ErrLocked)

	log := slog.New(slog.NewTextHandler(onWaiting(func() { assert.NoError(t, old.Close()) }), nil))
	cfg.Broker = &mq.Options{WaitForLock: time.Minute, Logger: log}
	successor, err := cluster.Open(filepath.Join(root, "a"), cfg)
	require.NoError(t, err)
	require.Equal(t, []string{"kept"}, stored(t, successor.Broker()))
	require.NoError(t, successor.Close())
}
