package format

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// versionFirst is a store that takes no commit which leaves it with an older version.
type versionFirst struct {
	*pebblestore.Store
	t *testing.T
}

func (s versionFirst) Apply(b *storage.Batch, d storage.Durability) error {
	if err := s.Store.Apply(b, d); err != nil {
		return err
	}
	stored, err := s.Get(keys.Format)
	if !bytes.Equal(stored, keys.Version(engine.FormatVersion)) {
		s.t.Errorf("a commit has left version %s", stored)
	}
	return err
}

// upgradeAndCrash opens a broker, and returns what is left if it dies at once.
func upgradeAndCrash(t *testing.T, dir string) (files fstest.MapFS) {
	synctest.Test(t, func(t *testing.T) {
		sleepUntil(reopened)
		store, err := pebblestore.Open(dir, nil)
		require.NoError(t, err)
		b, err := mq.OpenStore(versionFirst{store, t}, options)
		require.NoError(t, err)
		synctest.Wait()
		files = capture(t, dir)
		require.NoError(t, b.Close())
	})
	require.Equal(t, engine.FormatVersion, versionOf(t, files))
	return files
}

func TestABrokerSurvivesACrashRightAfterItsUpgrade(t *testing.T) {
	eachOlderVersion(t, func(t *testing.T, version int) {
		old := capture(t, unpack(t, load(t, version, "broker")))
		dir, _ := unpackBroker(t, old)
		files := upgradeAndCrash(t, dir)
		files[keptFile] = old[keptFile]
		checkBroker(t, version, files)
		checkKeys(t, upgradeAndCrash(t, unpack(t, load(t, version, "keys"))))
	})
}

func TestAGuardSurvivesACrashRightAfterItsUpgrade(t *testing.T) {
	eachOlderVersion(t, func(t *testing.T, version int) {
		dir := unpack(t, load(t, version, "guard"))
		var files fs.FS
		synctest.Test(t, func(t *testing.T) {
			sleepUntil(secondRun)
			openGuard(t, dir)
			synctest.Wait()
			files = capture(t, dir)
		})
		checkGuard(t, files)
	})
}

// The node's state is still the old one, and its log has entries of both versions.
func TestANodeSurvivesACrashRightAfterItsUpgrade(t *testing.T) {
	crash := func(t *testing.T, files fs.FS, id string) fs.FS {
		dir := unpack(t, files)
		old := capture(t, dir)
		r := openNode(t, dir, id, freePeers(t, "a", "b"))
		must(r.Stats(r.ctx))(r)
		return behind(old, r.stop(dir))
	}
	eachOlderVersion(t, func(t *testing.T, version int) {
		checkNode(t, crash(t, load(t, version, "node"), "a"))
		checkJoined(t, crash(t, load(t, version, "joined"), "b"))
	})
}

func logOf(t *testing.T, node fs.FS) map[string]string {
	log, err := fs.Sub(node, "raft/log")
	require.NoError(t, err)
	return contents(t, log)
}

// An older release stops at a version that it does not know, so all that a node could misread has to carry the new one.
func TestAllThatANodeWritesOrSendsHasTheEnginesVersion(t *testing.T) {
	eachOlderVersion(t, func(t *testing.T, version int) {
		old := load(t, version, "node")
		dir := unpack(t, old)
		r := openNode(t, dir, "a", freePeers(t, "a", "b"))
		r.send(mq.Message{Topic: "orders"}, "after the upgrade")
		upgraded := r.stop(dir)
		require.Equal(t, engine.FormatVersion, versionOf(t, upgraded))

		before, log := logOf(t, old), logOf(t, upgraded)
		require.Equal(t, strconv.Itoa(engine.FormatVersion), log["f"])
		commands := 0
		for key, value := range log {
			entry := codec.Read([]byte(value))
			entry.Uint() // The term comes first.
			if strings.HasPrefix(key, "e") && before[key] == "" && raft.LogType(entry.Uint()) == raft.LogCommand {
				require.EqualValues(t, engine.FormatVersion, entry.Uint())
				commands++
			}
		}
		require.Positive(t, commands)
	})

	_, joined := writeNodes(t)
	snapshots, err := filepath.Glob(filepath.Join(unpack(t, joined), "raft/snapshots/*/state.bin"))
	require.NoError(t, err)
	require.Len(t, snapshots, 1)
	snapshot, err := os.ReadFile(snapshots[0])
	require.NoError(t, err)
	require.EqualValues(t, engine.FormatVersion, snapshot[0])
}
