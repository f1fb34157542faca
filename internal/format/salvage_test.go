package format

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/salvage"
	"github.com/pocketmq/mq/storage"
)

func salvaged(t *testing.T, files fs.FS) (dir string, r salvage.Report, err error) {
	dir = filepath.Join(t.TempDir(), "new")
	r, err = salvage.Copy(t.Context(), unpack(t, files), dir, slog.New(slog.DiscardHandler))
	return dir, r, err
}

func TestSalvageKeepsEveryKindOfState(t *testing.T) {
	eachVersion(t, "broker", writeBroker(t), func(t *testing.T, files fs.FS) {
		dir, r, err := salvaged(t, files)
		require.NoError(t, err)
		require.Empty(t, r.Files)
		require.Empty(t, r.Topics)
		require.Empty(t, r.Groups)
		notes, err := fs.ReadFile(files, keptFile)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, keptFile), notes, 0o600))
		checkBroker(t, versionOf(t, files), os.DirFS(dir))
	})
}

func TestSalvageMakesASingleBrokerOfANode(t *testing.T) {
	node, err := fs.Sub(load(t, 1, "cluster"), "a")
	require.NoError(t, err)
	dir, r, err := salvaged(t, node)
	require.NoError(t, err)
	require.True(t, r.Node)
	b, err := mq.Open(dir, nil)
	require.NoError(t, err)
	require.NoError(t, b.Close())

	log, err := fs.Sub(node, "raft/log")
	require.NoError(t, err)
	for _, other := range []fs.FS{log, load(t, 1, "guard")} {
		_, _, err = salvaged(t, other)
		require.ErrorIs(t, err, storage.ErrForeign)
	}
}
