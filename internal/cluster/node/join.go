package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
)

// An empty node cannot tell by itself whether it is to found a cluster, is new to one, or has lost its disk. So it asks
// its peers. If all of them answer and are empty too, the first founds one. A silent peer may hold a cluster's only data,
// so the node waits for it. If there is a cluster, the node has the leader add it, catches up, and only then votes.

func (n *Node) peerIDs() []string { return slices.Sorted(maps.Keys(n.cfg.Peers)) }

// probe returns the answers of those other peers that give one in time.
func (n *Node) probe(ctx context.Context) []*wire.Node {
	ctx, cancel := context.WithTimeout(ctx, 2*n.cfg.Timeout)
	defer cancel()
	var all sync.WaitGroup
	answers := make([]*wire.Node, len(n.cfg.Peers))
	for i, id := range n.peerIDs() {
		if addr := n.cfg.Peers[id]; id != n.cfg.ID {
			all.Go(func() {
				switch answer, err := memberAt(addr, n.network.probes).GetNode(ctx, &wire.GetNodeRequest{}); {
				case connect.CodeOf(err) == connect.CodeUnauthenticated:
					n.network.warnOnce(addr, errors.New("it has another token"))
				case err == nil && answer.GetId() != id:
					n.network.warnOnce(addr, fmt.Errorf("it is node %.64q, not %q", answer.GetId(), id))
				case err == nil:
					answers[i] = answer
				case ctx.Err() == nil && connect.CodeOf(err) != connect.CodeUnavailable:
					n.network.warnOnce(addr, fmt.Errorf("it does not answer as a node (%.200w); check its address, and that all nodes have TLS or none", err))
				}
			})
		}
	}
	all.Wait()
	return slices.DeleteFunc(answers, func(a *wire.Node) bool { return a == nil })
}

// checkSingleBroker refuses to bring a single broker's data into a cluster that has data of its own.
func (n *Node) checkSingleBroker(state storage.Store) error {
	if single, err := replica.IsSingle(state); err != nil || !single {
		return err
	}
	for _, peer := range n.probe(context.Background()) {
		if peer.GetLastIndex() > 0 {
			return fmt.Errorf("%w: the directory holds a single broker's data, but node %q has begun a cluster; stop the other nodes, empty their directories, and start this one first",
				errs.ErrConflict, peer.GetId())
		}
	}
	return nil
}

// founders returns the sorted IDs of those among the node and its peers that would found this cluster.
func (n *Node) founders(peers []*wire.Node) []string {
	ids := idsOf(peers, func(peer *wire.Node) bool { return !peer.GetNonVoter() && slices.Equal(peer.GetPeers(), n.peerIDs()) })
	if !n.cfg.NonVoter {
		ids = append(ids, n.cfg.ID)
	}
	slices.Sort(ids)
	return ids
}

func idsOf(peers []*wire.Node, match func(*wire.Node) bool) (ids []string) {
	for _, peer := range peers {
		if match(peer) {
			ids = append(ids, peer.GetId())
		}
	}
	return ids
}

func hasData(peer *wire.Node) bool { return peer.GetLastIndex() > 0 || peer.GetCluster() != 0 }

// silent returns the other peers that have given no answer.
func (n *Node) silent(peers []*wire.Node) []string {
	return slices.DeleteFunc(n.peerIDs(), func(id string) bool {
		return id == n.cfg.ID || slices.ContainsFunc(peers, func(peer *wire.Node) bool { return peer.GetId() == id })
	})
}

func (n *Node) mayBootstrap(peers []*wire.Node) bool {
	if n.replica().LastIndex() > 0 || len(n.silent(peers)) > 0 || slices.ContainsFunc(peers, hasData) {
		return false
	}
	founders := n.founders(peers)
	return len(founders) > len(n.cfg.Peers)/2 && founders[0] == n.cfg.ID
}

// foreign reports whether a peer and this node hold the data of different clusters.
func (n *Node) foreign(peer *wire.Node) bool {
	return peer.GetCluster() != 0 && !n.replica().Accepts(peer.GetCluster())
}

func (n *Node) settled() bool {
	self, err := n.replica().Member(n.cfg.ID)
	return err == nil && self.Voter != n.cfg.NonVoter && !n.replica().Learner()
}

// campaign spares the cluster a wait for its first election. One node does it, so that the votes are not split.
func (n *Node) campaign() {
	if members := n.replica().Members().Members; len(members) > 0 && members[0].ID == n.cfg.ID {
		n.replica().Campaign()
	}
}

// join returns once the node is the member that it is meant to be.
func (n *Node) join() {
	n.campaign()
	var target uint64 // where the leader's log ended at the first request
	for !n.settled() && n.life.Err() == nil && n.replica().Err() == nil {
		route, peers := n.route.Load(), n.probe(n.life)
		var err error
		if n.mayBootstrap(peers) {
			err = n.replica().Bootstrap(n.cfg.Peers)
			n.replica().Campaign()
		}
		if _, known := n.leaderKnownTo(peers); cmp.Or(route.addr, known) != "" && !n.settled() {
			var index uint64
			index, err = n.askToJoin(cmp.Or(route.addr, known), target > 0 && n.replica().Committed() >= target)
			target = cmp.Or(target, index)
		}
		switch {
		case errors.Is(err, errs.ErrNotFound):
			n.noteRemoval()
			return
		case err != nil:
			n.joinFailure.Store(new(err.Error()))
		default:
			n.joinFailure.Store(nil)
		}
		n.diagnose(peers)
		select {
		case <-time.After(n.cfg.Timeout / 4):
		case <-route.changed:
		case <-n.life.Done():
		case <-n.replica().Done():
		}
	}
	n.joinFailure.Store(nil)
}

// leaderKnownTo returns a leader that one of the peers in this node's cluster knows, or empty strings.
func (n *Node) leaderKnownTo(peers []*wire.Node) (id, addr string) {
	for _, peer := range peers {
		if id := peer.GetLeader(); id != "" && !n.foreign(peer) {
			return id, cmp.Or(n.cfg.Peers[id], peer.GetLeaderAddr())
		}
	}
	return "", ""
}

// checkRemoval asks the leader whether the node is still a member, since Raft may not get to tell one that it removes.
func (n *Node) checkRemoval(peers []*wire.Node) {
	if _, leader := n.leaderKnownTo(peers); leader != "" && !n.replica().Learner() && !n.removed.Load() {
		if _, err := n.askToJoin(leader, false); errors.Is(err, errs.ErrNotFound) {
			n.noteRemoval()
		}
	}
}

func (n *Node) noteRemoval() {
	if !n.removed.Swap(true) {
		n.log.Error("the node has been removed from the cluster; to join again, empty its directory")
	}
}

func (n *Node) askToJoin(leader string, caughtUp bool) (lastIndex uint64, err error) {
	ctx, cancel := context.WithTimeout(n.life, 10*n.cfg.Timeout)
	defer cancel()
	if caughtUp {
		n.replica().AllowVote()
	}
	res, err := memberAt(leader, n.network.probes).Join(ctx, &wire.JoinRequest{
		Id: n.cfg.ID, Addr: n.cfg.Peers[n.cfg.ID], Voter: !n.cfg.NonVoter, Learner: n.replica().Learner(), CaughtUp: caughtUp,
	})
	return res.GetLastIndex(), cmp.Or(wire.PlainError(err), err)
}
