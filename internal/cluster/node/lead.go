package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/server"
	"github.com/pocketmq/mq/mqtype"
)

// leadership is one run of the engine on the leader.
type leadership struct {
	replica *replica.Replica
	term    *replica.Term
	engine  *engine.Engine
	api     http.Handler
}

// followLeader keeps the route and the engine in line with who leads.
func (n *Node) followLeader() {
	defer n.closeEngine()
	for {
		leader, addr := n.replica().Leader()
		if leader != n.route.Load().leader {
			if leader != "" {
				n.log.Info("the cluster has a leader", "leader", leader)
				n.leaderless.Store(nil)
			}
			n.reroute(leader, addr)
		}
		if r := n.leadership.Load(); r != nil && (!r.term.Current() || r.engine.Err() != nil) {
			n.check(r.term, r.engine.Err())
			n.closeEngine()
		}
		var engineDone <-chan struct{}
		if leader == n.cfg.ID && n.leadership.Load() == nil {
			n.openEngine()
			n.reroute(leader, addr)
		}
		if r := n.leadership.Load(); r != nil {
			engineDone = r.engine.Done()
		}
		select {
		case <-n.replica().Changes():
		case <-engineDone:
		case <-n.life.Done():
			return
		case <-n.replica().Done():
			return
		}
	}
}

// openEngine opens the engine. That is a recovery, as after a crash or a Close.
func (n *Node) openEngine() {
	term, err := n.replica().Lead()
	if err != nil {
		return // the leadership has gone again
	}
	e, err := engine.Open(term, n.cfg.Engine)
	n.check(term, err)
	if err == nil {
		api := server.New(clusterEngine{e, n}, server.Config{Pulse: n.cfg.Pulse, Verify: term.Verify, Budget: n.budget})
		n.leadership.Store(&leadership{n.replica(), term, e, api})
	}
}

// check fails the node for an error of the engine that the loss of leadership does not explain.
func (n *Node) check(term *replica.Term, err error) {
	if err != nil && term.Current() {
		n.replica().Fail(err)
	}
}

func (n *Node) closeEngine() {
	if r := n.leadership.Swap(nil); r != nil {
		_ = r.engine.Close() // if its last commit fails, the next leader recovers as from a crash
	}
}

// clusterEngine is an engine that knows its cluster.
type clusterEngine struct {
	*engine.Engine
	node *Node
}

func (c clusterEngine) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	return c.nameFullDisk(c.Engine.Send(ctx, messages, results))
}

func (c clusterEngine) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (backend.PendingTx, error) {
	tx, err := c.Engine.Prepare(ctx, spec, messages)
	return tx, c.nameFullDisk(err)
}

// nameFullDisk says whose disk may be meant, since the engine knows only one.
func (c clusterEngine) nameFullDisk(err error) error {
	if !errors.Is(err, errs.ErrFull) {
		return err
	}
	if id, free := c.node.replica().Fullest(); free >= 0 && free < 2*c.node.cfg.Engine.MinFreeBytes {
		return fmt.Errorf("%w; the fullest disk is that of node %q", err, id)
	}
	return err
}

func (c clusterEngine) Stats(ctx context.Context) (mqtype.Stats, error) {
	stats, err := c.Engine.Stats(ctx)
	if err != nil {
		return stats, err
	}
	stats.Cluster = c.node.replica().AskMembers(ctx)
	members := stats.Cluster.Members
	switch self := slices.IndexFunc(members, func(m mqtype.MemberStats) bool { return m.ID == c.node.cfg.ID }); {
	case self < 0:
	case c.node.removed.Load():
		stats.Cluster.Members = slices.Delete(members, self, self+1)
	default:
		members[self].Problem = c.node.condition().String()
	}
	return stats, nil
}

func (c clusterEngine) RemoveMember(_ context.Context, id string) error {
	return c.node.replica().Remove(id)
}
