// Package disk keeps a node's shards in its directory.
//
// With one shard that is a broker's directory, with the Raft log below it. With several, each other shard has such a directory
// of its own, and one more store has the node's copy of the placement. That store is then also the directory's lock.
package disk

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/layout"
	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// raftDir lies in a shard's directory. It has the log, as a store of its own, and snapshots.
const raftDir = "raft"

// The keys of the node's own store.
var (
	placementKey = keys.Key("p")
	removingKey  = keys.Key("r") // the number of a shard whose files are being deleted, as one byte
)

// Disk takes one caller at a time.
type Disk struct {
	dir  string
	opts pebblestore.Options
	own  *pebblestore.Store // nil until the cluster has shards
}

// Open creates nothing.
func Open(dir string, log *slog.Logger, waitForLock time.Duration) (*Disk, error) {
	if dir == "" {
		return nil, errs.Invalid("the directory's name is empty")
	}
	d := &Disk{dir: dir, opts: pebblestore.Options{Logger: log, WaitForLock: waitForLock}}
	if !layout.HasNode(dir) {
		return d, nil
	}
	err := d.openOwn()
	if err == nil {
		err = d.finishRemoving()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (d *Disk) openStore(dir string, memoryBytes int64) (*pebblestore.Store, error) {
	opts := d.opts
	opts.MemoryBytes = memoryBytes
	return pebblestore.Open(dir, &opts)
}

// openOwn also reopens the store, in case that has failed.
func (d *Disk) openOwn() (err error) {
	if d.own == nil {
		d.own, err = d.openStore(layout.Node(d.dir), 1) // It gets the least that a store can have.
		return err
	} else if d.own.Sync() != nil {
		return d.own.Reopen()
	}
	return nil
}

// rootHasShard reports whether shard 0 lies in the directory itself, or would be created there.
func (d *Disk) rootHasShard() bool {
	return d.own == nil || exists(filepath.Join(d.dir, pebbledb.MarkerName)) || exists(filepath.Join(d.dir, raftDir))
}

func (d *Disk) shardDir(shard int) string {
	if shard == 0 && d.rootHasShard() {
		return d.dir
	}
	return layout.Shard(d.dir, shard)
}

// Shards returns those that it has. An empty directory has shard 0.
func (d *Disk) Shards() ([]int, error) {
	shards, err := layout.Shards(d.dir)
	if d.rootHasShard() && !slices.Contains(shards, 0) {
		shards = slices.Insert(shards, 0, 0)
	}
	return shards, err
}

// IsReplica reports whether it has a Raft log of a shard.
func (d *Disk) IsReplica(shard int) bool { return exists(filepath.Join(d.shardDir(shard), raftDir)) }

// Open opens or creates a shard's stores, given the size of its engine's cache. That is an eighth of its memory. The state gets
// five, and the log two.
func (d *Disk) Open(shard int, cacheBytes int64) (s replica.Stores, err error) {
	if err := d.finishRemoving(); err != nil {
		return s, err
	}
	dir := d.shardDir(shard)
	state, err := d.openStore(dir, 5*cacheBytes)
	if err != nil {
		return s, err
	}
	if err := stored.CheckStore(state); err != nil {
		return s, errors.Join(err, state.Close())
	}
	log, err := d.openStore(filepath.Join(dir, raftDir, "log"), 2*cacheBytes)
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

// Remove deletes a shard whose stores are closed. If it is cut short, the next Open or Remove goes on.
func (d *Disk) Remove(shard int) error {
	if err := d.finishRemoving(); err != nil {
		return err
	}
	if err := d.set(removingKey, []byte{byte(shard)}); err != nil {
		return err
	}
	return d.finishRemoving()
}

func (d *Disk) finishRemoving() error {
	value, err := d.get(removingKey)
	if err != nil || len(value) == 0 {
		return err
	}
	err = os.RemoveAll(layout.Shard(d.dir, int(value[0])))
	if value[0] == 0 {
		err = errors.Join(err, d.emptyRoot())
	}
	if err := errors.Join(err, syncDir(layout.Parent(d.dir)), syncDir(d.dir)); err != nil {
		return err
	}
	return d.set(removingKey, nil)
}

// emptyRoot leaves what is not a store's, such as a file of settings.
func (d *Disk) emptyRoot() error {
	entries, err := os.ReadDir(d.dir)
	for _, e := range entries {
		if e.Name() == raftDir || pebbledb.IsStoreFile(e.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(d.dir, e.Name())))
		}
	}
	return err
}

func syncDir(path string) error {
	dir, err := vfs.Default.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Placement returns what SavePlacement has stored, or nil.
func (d *Disk) Placement() ([]byte, error) { return d.get(placementKey) }

// SavePlacement returns once that is on the disk.
func (d *Disk) SavePlacement(value []byte) error { return d.set(placementKey, value) }

func (d *Disk) get(key []byte) ([]byte, error) {
	if d.own == nil {
		return nil, nil
	} else if err := d.openOwn(); err != nil {
		return nil, err
	}
	value, err := d.own.Get(key)
	if errors.Is(err, storage.ErrNotFound) {
		return nil, nil
	}
	return value, err
}

func (d *Disk) set(key, value []byte) error {
	if err := d.openOwn(); err != nil {
		return err
	}
	var b storage.Batch
	b.Set(key, value)
	return d.own.Apply(&b, storage.Synced)
}

// Close leaves the shards' stores to those who have opened them.
func (d *Disk) Close() error {
	if d.own == nil {
		return nil
	}
	return d.own.Close()
}
