package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/internal/format/layout"
	"github.com/pocketmq/mq/internal/operator"
)

var errSingle = fail(exitInvalid, "this is a single broker, not a member of a cluster")

func (a *app) clusterCommand() *cobra.Command {
	return parent("cluster", "Show a cluster's members and shards, remove a member, or recover from a lost quorum",
		a.clusterStatusCommand(), a.clusterRemoveCommand(), a.clusterRecoverCommand())
}

func (a *app) clusterRemoveCommand() *cobra.Command {
	cmd := a.command("remove ID", "Take a node out of the cluster", func(ctx context.Context, b *mq.Broker, args []string) error {
		id := args[0]
		stats, err := b.Stats(ctx)
		switch {
		case err != nil:
			return err
		case stats.Cluster.Node == "":
			return errSingle
		case !slices.ContainsFunc(stats.Cluster.Members, func(m mq.MemberStats) bool { return m.ID == id }):
			return fail(exitNotFound, "the cluster has no member %.70q; 'pocketmq cluster status' lists them", id)
		}
		if err := a.confirm(ctx, "remove node %q from the cluster, which it can join again only with an empty directory", id); err != nil {
			return err
		}
		if operator.Sharded(stats) {
			a.note("Keep node %s running while its shards move to others. If you interrupt this command, they go on moving; 'pocketmq cluster status' shows that.", id)
		}
		err = a.busy("Removing", func() error { return cluster.Remove(ctx, b, id) })
		return a.reportChange(err, change{Done: "removed", Node: id}, "Removed node %s. Stop it, if it still runs.", id)
	})
	cmd.Long = cmd.Short + ".\n\nWith several shards, it waits until the node's have moved to others, however long that takes."
	return cmd
}

func (a *app) clusterRecoverCommand() *cobra.Command {
	var m membership
	var shard int
	var cmd *cobra.Command
	cmd = leaf("recover", "Make a stopped node the only member of a new cluster, after the quorum is lost for good", func(ctx context.Context, _ []string) error {
		if cmd.Flags().Changed("shard") {
			return a.recoverNode(ctx, &m, &shard)
		}
		return a.recoverNode(ctx, &m, nil)
	})
	cmd.Example = "  pocketmq cluster recover --dir data --node a --peers a=mq-a:7470\n  pocketmq cluster recover --dir data --node a --peers a=mq-a:7470 --shard 2"
	cmd.Flags().Var(countFlag(&shard), "shard", "the shard that has lost its quorum, if the cluster has several")
	m.addIdentityFlags(cmd)
	_ = cmd.MarkFlagRequired("node")
	return cmd
}

// recoverNode takes nil as the shard of a cluster that has only one.
func (a *app) recoverNode(ctx context.Context, m *membership, shard *int) error {
	dir, addr, err := a.choose()
	sharded := dir != "" && layout.HasNode(dir)
	if dir != "" && !sharded {
		err = checkBroker(dir)
	}
	err = cmp.Or(err, m.parsePeers())
	if err != nil {
		return err
	} else if addr != "" {
		return fail(exitInvalid, "recover works on the directory of a node that is stopped; give --dir")
	}
	m.Broker = &mq.Options{Logger: a.logger(slog.LevelWarn)}
	switch single, err := holdsSingleBroker(dir, m.Broker); {
	case errors.Is(err, mq.ErrLocked):
		return fail(exitLocked, "%q is in use; stop the node first", dir)
	case err != nil:
		return err
	case single:
		return errSingle
	case sharded && shard == nil:
		return fail(exitInvalid, "the cluster has several shards; give the one that has lost its quorum as --shard, which 'pocketmq cluster status' shows")
	case sharded:
		return a.recoverShard(ctx, dir, m, *shard)
	case shard != nil && *shard != 0:
		return fail(exitInvalid, "the cluster has no shard %d, but only shard 0; leave --shard out", *shard)
	}
	if err := a.confirm(ctx, "make node %q in %q the only member of a new cluster: confirmed sends and acks that had not reached it are lost, "+
		"some that were never confirmed may appear, and the other nodes can join only with empty directories", m.ID, dir); err != nil {
		return err
	}
	err = a.busy("Recovering", func() error { return cluster.Recover(dir, m.Config) })
	return a.reportChange(err, change{Done: "recovered", Node: m.ID, Directory: dir},
		"Node %s is the only member of a new cluster. Serve it again, then start the others with empty directories.", m.ID)
}

func (a *app) recoverShard(ctx context.Context, dir string, m *membership, shard int) error {
	if err := a.confirm(ctx, "make node %q in %q the only member of shard %d: confirmed sends and acks of that shard that had not reached it are lost, "+
		"some that were never confirmed may appear, and the shard's other members need empty directories or have to be removed", m.ID, dir, shard); err != nil {
		return err
	}
	err := a.busy("Recovering", func() error { return cluster.RecoverShard(dir, m.Config, shard) })
	return a.reportChange(err, change{Done: "recovered", Node: m.ID, Shard: &shard, Directory: dir},
		"Node %s is the only member of shard %d. Serve it again, then start the shard's lost members with empty directories, or remove them.", m.ID, shard)
}
