package format

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/dedup"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/internal/marks"
	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

const laterVersion = 1000

func raiseKey(t *testing.T, dir string, key []byte) {
	store, err := pebblestore.Open(dir, nil)
	require.NoError(t, err)
	var b storage.Batch
	b.Set(key, keys.Version(laterVersion))
	require.NoError(t, store.Apply(&b, storage.Synced))
	require.NoError(t, store.Close())
}

func raiseMarker(t *testing.T, dir string) {
	path := filepath.Join(dir, pebbledb.MarkerName())
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	fields := strings.Fields(string(text))
	line := fmt.Sprint("PocketMQ store ", laterVersion, " ", fields[3], " ", fields[4])
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "%s %08x\n", line, crc32.ChecksumIEEE([]byte(line))), 0o600))
}

// failure returns the error of an opening, and closes what should not have opened.
func failure(c io.Closer, err error) error {
	if err == nil {
		_ = c.Close()
	}
	return err
}

func TestEveryWayInRefusesALaterVersionAndChangesNothing(t *testing.T) {
	node := cluster.Config{ID: "a", Peers: freePeers(t, "a", "b"), Broker: options}
	ways := map[string]func(dir string) error{
		"mq.Open":         func(dir string) error { return failure(mq.Open(dir, options)) },
		"dedup.Open":      func(dir string) error { return failure(dedup.Open(dir, nil)) },
		"cluster.Open":    func(dir string) error { return failure(cluster.Open(dir, node)) },
		"cluster.Recover": func(dir string) error { return cluster.Recover(dir, node) },
	}
	const logDir = "raft/log"
	for _, c := range []struct {
		way, fixture, store string
		key                 []byte
	}{
		{"mq.Open", "broker", ".", keys.Format},
		{"dedup.Open", "guard", ".", marks.GuardFormat},
		{"cluster.Open", "broker", ".", keys.Format},
		{"cluster.Open", "node", ".", keys.Format},
		{"cluster.Open", "node", logDir, []byte("f")},
		{"cluster.Recover", "node", ".", keys.Format},
		{"cluster.Recover", "node", logDir, []byte("f")},
	} {
		t.Run(fmt.Sprint(c.way, " ", c.fixture, " ", c.store), func(t *testing.T) {
			dir := unpack(t, load(t, 1, c.fixture))
			store := filepath.Join(dir, c.store)
			refuse := func() {
				err := ways[c.way](dir)
				require.ErrorIs(t, err, mq.ErrInvalid)
				require.ErrorContains(t, err, "upgrade PocketMQ")
			}
			stored := func() []map[string]string {
				return []map[string]string{contents(t, os.DirFS(dir)), contents(t, os.DirFS(store))}
			}

			raiseKey(t, store, c.key)
			entries := stored()
			refuse()
			require.Equal(t, entries, stored())

			raiseMarker(t, store)
			files := capture(t, store)
			refuse()
			require.Equal(t, files, capture(t, store))
		})
	}
}
