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
)

var errSingle = fail(exitInvalid, "this is a single broker, not a member of a cluster")

func (a *app) clusterCommand() *cobra.Command {
	return parent("cluster", "Show a cluster's members, remove one, or recover from a lost quorum",
		a.clusterStatusCommand(), a.clusterRemoveCommand(), a.clusterRecoverCommand())
}

func (a *app) clusterRemoveCommand() *cobra.Command {
	return a.command("remove ID", "Take a node out of the cluster", func(ctx context.Context, b *mq.Broker, args []string) error {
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
		err = cluster.Remove(ctx, b, id)
		return a.reportChange(err, change{Done: "removed", Node: id}, "Removed node %s. Stop it, if it still runs.", id)
	})
}

func (a *app) clusterRecoverCommand() *cobra.Command {
	var m membership
	cmd := leaf("recover", "Make a stopped node the only member of a new cluster, after the quorum is lost for good", func(ctx context.Context, _ []string) error {
		return a.recoverNode(ctx, &m)
	})
	cmd.Example = "  pocketmq cluster recover --dir data --node a --peers a=mq-a:7470"
	m.addIdentityFlags(cmd)
	_ = cmd.MarkFlagRequired("node")
	return cmd
}

func (a *app) recoverNode(ctx context.Context, m *membership) error {
	dir, addr, err := a.locate()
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
	}
	if err := a.confirm(ctx, "make node %q in %q the only member of a new cluster: confirmed sends and acks that had not reached it are lost, "+
		"some that were never confirmed may appear, and the other nodes can join only with empty directories", m.ID, dir); err != nil {
		return err
	}
	err = a.busy("Recovering", func() error { return cluster.Recover(dir, m.Config) })
	return a.reportChange(err, change{Done: "recovered", Node: m.ID, Directory: dir},
		"Node %s is the only member of a new cluster. Serve it again, then start the others with empty directories.", m.ID)
}
