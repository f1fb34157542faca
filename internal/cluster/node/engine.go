package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/cluster/placement"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/host"
	"github.com/pocketmq/mq/mqtype"
)

// clusterEngine is a shard that knows its cluster.
type clusterEngine struct {
	*host.Host
	member  *member
	control *controller // nil but on the leader of shard 0
}

func (c clusterEngine) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	return c.nameFullDisk(c.Host.Send(ctx, messages, results))
}

func (c clusterEngine) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (backend.PendingTx, error) {
	tx, err := c.Host.Prepare(ctx, spec, messages)
	return tx, c.nameFullDisk(err)
}

// nameFullDisk says whose disk may be meant, since the engine knows only one.
func (c clusterEngine) nameFullDisk(err error) error {
	if !errors.Is(err, errs.ErrFull) {
		return err
	}
	if id, free := c.member.replica().Fullest(); free >= 0 && free < 2*c.member.cfg.Engine.MinFreeBytes {
		return fmt.Errorf("%w; the fullest disk is that of node %q", err, id)
	}
	return err
}

func (c clusterEngine) RemoveMember(ctx context.Context, id string) error {
	switch {
	case c.control == nil:
		return errs.Invalid("only shard 0 removes nodes")
	case c.member.node.sharded():
		return c.control.remove(ctx, id)
	}
	return c.member.replica().Remove(id)
}

// Stats lists all nodes and shards, but knows how they fare only as far as this shard and gossip tell.
func (c clusterEngine) Stats(ctx context.Context) (mqtype.Stats, error) {
	stats, err := c.Host.Stats(ctx)
	if err != nil {
		return stats, err
	}
	m, cluster := c.member, &stats.Cluster
	*cluster = m.replica().AskMembers(ctx)
	switch self := slices.IndexFunc(cluster.Members, func(other mqtype.MemberStats) bool { return other.ID == m.cfg.ID }); {
	case self < 0:
	case m.node.removed.Load():
		cluster.Members = slices.Delete(cluster.Members, self, self+1)
	default:
		cluster.Members[self].Problem = m.condition().String()
	}
	own := mqtype.ShardStats{ID: m.shard.id}
	if p, _ := m.place(); p != nil {
		cluster.Members, cluster.Shards = m.describeNodes(p, cluster.Members), describeShards(p)
		own = cluster.Shards[own.ID]
	} else {
		cluster.Shards = make([]mqtype.ShardStats, own.ID+1)
		for _, other := range cluster.Members {
			own.Members = append(own.Members, other.ID)
		}
	}
	own.Leader, own.LogTerm, own.LogIndex = cluster.Leader, cluster.LogTerm, cluster.LogIndex
	for _, t := range stats.Topics {
		own.Topics++
		own.Bytes += t.Bytes
	}
	cluster.Shards[own.ID] = own
	return stats, nil
}

func describeShards(p *placement.Placement) []mqtype.ShardStats {
	shards := make([]mqtype.ShardStats, len(p.Shards))
	for id, s := range p.Shards {
		shards[id] = mqtype.ShardStats{ID: id, Members: slices.Clone(s.Members), Joining: s.Joining, Leaving: s.Leaving}
	}
	return shards
}

// describeNodes goes by gossip for the nodes that are not among the shard's members.
func (m *member) describeNodes(p *placement.Placement, members []mqtype.MemberStats) (nodes []mqtype.MemberStats) {
	all := m.node.allNews()
	for _, n := range p.Nodes {
		stats := mqtype.MemberStats{ID: n.ID, Addr: m.node.address(n.ID), Voter: !n.NonVoter, Reachable: m.node.recent(all[n.ID])}
		if stats.Reachable {
			stats.Problem = all[n.ID].GetProblem()
		}
		i := slices.IndexFunc(members, func(other mqtype.MemberStats) bool { return other.ID == n.ID })
		if i >= 0 && p.Admits(n.ID, m.shard.id) {
			stats.Problem = cmp.Or(stats.Problem, members[i].Problem)
		}
		switch {
		case !p.Admits(n.ID, m.shard.id), p.Shards[m.shard.id].Joining == n.ID, m.leading() == nil: // A move is no fault, and only a leader knows who answers.
		case i < 0:
			stats.Voter = false
		default:
			stats.Voter, stats.Reachable, stats.Lag = members[i].Voter, members[i].Reachable, members[i].Lag
		}
		if n.Leaving {
			stats.Problem = cmp.Or(stats.Problem, "it is being removed, and its shards are moving")
		}
		nodes = append(nodes, stats)
	}
	return nodes
}
