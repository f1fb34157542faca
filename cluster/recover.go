package cluster

import (
	"errors"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cluster/disk"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/errs"
)

// Recover makes a node that is not running the only member of a new cluster, after the old one has lost its quorum for
// good. It keeps all that the node has, which may lack the last commits and may include some that were never confirmed.
// Open the node again, as a voter, and let others join it with empty directories; those with the old data are refused.
//
// Recover uses no network, so it needs no Token or TLS, and of the Peers only the node itself. It refuses a node of a cluster
// with several shards, which needs [RecoverShard].
func Recover(dir string, cfg Config) error { return during("recover", recoverCopy(dir, cfg, 0, false)) }

// RecoverShard is [Recover] for one of several shards, of which the node has to have a copy. The other shards stay as they are.
// The other nodes that have a copy of this one need empty directories, or else have to be removed.
func RecoverShard(dir string, cfg Config, shard int) error {
	return during("recover", recoverCopy(dir, cfg, shard, true))
}

func recoverCopy(dir string, cfg Config, shard int, named bool) (err error) {
	cfg, err = cfg.resolve()
	if err != nil {
		return err
	}
	engine, err := bridge.Get[mq.Broker, mq.Options]().Configure(cfg.Broker)
	if err != nil {
		return err
	}
	d, err := disk.Open(dir, engine.Logger, cfg.Broker.WaitForLock)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	switch placement, err := d.Placement(); {
	case err != nil:
		return err
	case placement != nil && !named:
		return errs.Invalid("the cluster has several shards; name the one that has lost its quorum")
	case placement != nil && !d.IsReplica(shard):
		return errs.Invalid("the node does not hold shard %d", shard)
	case !d.IsReplica(shard):
		return errs.Invalid("%q is not the directory of a cluster's node", dir)
	}
	stores, err := d.Open(shard, engine.CacheBytes)
	if err != nil {
		return err
	}
	err = replica.Recover(stores, replica.Config{ID: cfg.ID, Addr: cfg.Peers[cfg.ID], Timeout: cfg.ElectionTimeout, TrimBytes: trimBytes, Logger: engine.Logger})
	return errors.Join(err, stores.Close())
}
