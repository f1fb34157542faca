package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// raftDir lies in a node's directory, which is otherwise a broker's. It has the log, as a store of its own, and snapshots.
const raftDir = "raft"

func openStores(dir string, cfg engine.Config, waitForLock time.Duration) (s replica.Stores, err error) {
	if dir == "" {
		return s, errs.Invalid("the directory's name is empty")
	}
	// The engine's cache is an eighth of the memory. The state gets five, and the log two.
	state, err := pebblestore.Open(dir, &pebblestore.Options{MemoryBytes: 5 * cfg.CacheBytes, Logger: cfg.Logger, WaitForLock: waitForLock})
	if err != nil {
		return s, err
	}
	if err := stored.CheckStore(state); err != nil {
		return s, errors.Join(err, state.Close())
	}
	log, err := pebblestore.Open(filepath.Join(dir, raftDir, "log"), &pebblestore.Options{MemoryBytes: 2 * cfg.CacheBytes, Logger: cfg.Logger, WaitForLock: waitForLock})
	if err != nil {
		return s, errors.Join(err, state.Close())
	}
	s = replica.Stores{State: state, Log: log}
	s.Snapshots, err = raft.NewFileSnapshotStoreWithLogger(filepath.Join(dir, raftDir), 1, hclog.NewNullLogger())
	if err != nil {
		return s, errors.Join(err, s.Close())
	}
	return s, nil
}

// Recover makes a node that is not running the only member of a new cluster, after the old one has lost its quorum for
// good. It keeps all that the node has, which may lack the last commits and may include some that were never confirmed.
// Open the node again, as a voter, and let others join it with empty directories; those with the old data are refused.
//
// Recover uses no network, so it needs no Token or TLS, and of the Peers only the node itself.
func Recover(dir string, cfg Config) error { return during("recover", recoverNode(dir, cfg)) }

func recoverNode(dir string, cfg Config) error {
	cfg, err := cfg.resolve()
	if err != nil {
		return err
	}
	engine, err := bridge.Get[mq.Broker, mq.Options]().Configure(cfg.Broker)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, raftDir)); err != nil {
		return errs.Invalid("%q is not the directory of a cluster's node", dir)
	}
	stores, err := openStores(dir, engine, cfg.Broker.WaitForLock)
	if err != nil {
		return err
	}
	err = replica.Recover(stores, replica.Config{ID: cfg.ID, Addr: cfg.Peers[cfg.ID], Timeout: cfg.ElectionTimeout, TrimBytes: trimBytes, Logger: engine.Logger})
	return errors.Join(err, stores.Close())
}
