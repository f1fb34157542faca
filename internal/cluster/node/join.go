package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
)

// An empty node cannot tell by itself whether it is to found a cluster, is new to one, or has lost its disk. So it asks
// its peers. If all of them answer and are empty too, the first founds one. A silent peer may hold a cluster's only data,
// so the node waits for it. If there is a cluster, the node has the leader add it, catches up, and only then votes.
// In a cluster with shards, the placement names the peers of each shard and its founder.

// peers returns the address of each node that is to vote in the shard, or may come to.
func (m *member) peers() map[string]string {
	_, s := m.place()
	if s == nil {
		return m.cfg.Peers
	}
	peers := map[string]string{}
	for _, id := range s.Members {
		peers[id] = m.node.address(id)
	}
	return peers
}

func (m *member) peerIDs() []string { return slices.Sorted(maps.Keys(m.peers())) }

// probe returns the answers of those other peers that give one in time.
func (m *member) probe(ctx context.Context) []*wire.Node {
	ctx, cancel := context.WithTimeout(ctx, 2*m.cfg.Timeout)
	defer cancel()
	var all sync.WaitGroup
	peers := m.peers()
	answers := make([]*wire.Node, len(peers))
	for i, id := range slices.Sorted(maps.Keys(peers)) {
		if addr := peers[id]; id != m.cfg.ID {
			all.Go(func() {
				switch answer, err := memberAt(addr, m.shard.id, m.node.network.probes).GetNode(ctx, &wire.GetNodeRequest{}); {
				case connect.CodeOf(err) == connect.CodeUnauthenticated:
					m.node.network.warnOnce(addr, errors.New("it has another token"))
				case err == nil && answer.GetId() != id:
					m.node.network.warnOnce(addr, fmt.Errorf("it is node %.64q, not %q", answer.GetId(), id))
				case err == nil:
					answers[i] = answer
				case ctx.Err() == nil && !isOutage(err):
					m.node.network.warnOnce(addr, fmt.Errorf("it does not answer as a node (%.200w); check its address, and that all nodes have TLS or none", err))
				}
			})
		}
	}
	all.Wait()
	return slices.DeleteFunc(answers, func(a *wire.Node) bool { return a == nil })
}

// isOutage reports whether a call has failed as it does while a node is down or cut off. A reset connection counts as cancelled.
func isOutage(err error) bool {
	code := connect.CodeOf(err)
	return code == connect.CodeUnavailable || code == connect.CodeCanceled || code == connect.CodeDeadlineExceeded
}

// checkSingleBroker refuses to bring a single broker's data into a cluster that has data of its own.
func (m *member) checkSingleBroker(state storage.Store) error {
	if single, err := replica.IsSingle(state); err != nil || !single || m.shard.id > 0 {
		return err
	}
	for _, peer := range m.probe(context.Background()) {
		if peer.GetLastIndex() > 0 || peer.GetSharded() {
			return fmt.Errorf("%w: the directory holds a single broker's data, but node %q has begun a cluster; stop the other nodes, empty their directories, and start this one first",
				errs.ErrConflict, peer.GetId())
		}
	}
	return nil
}

// founders returns the sorted IDs of those among the node and its peers that would found this cluster.
func (m *member) founders(peers []*wire.Node) []string {
	if _, s := m.place(); s != nil {
		return nil
	}
	ids := idsOf(peers, func(peer *wire.Node) bool { return !peer.GetNonVoter() && slices.Equal(peer.GetPeers(), m.peerIDs()) })
	if !m.cfg.NonVoter {
		ids = append(ids, m.cfg.ID)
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
func (m *member) silent(peers []*wire.Node) []string {
	return slices.DeleteFunc(m.peerIDs(), func(id string) bool {
		return id == m.cfg.ID || slices.ContainsFunc(peers, func(peer *wire.Node) bool { return peer.GetId() == id })
	})
}

func (m *member) mayBootstrap(peers []*wire.Node) bool {
	if m.replica().LastIndex() > 0 || len(m.silent(peers)) > 0 || slices.ContainsFunc(peers, hasData) {
		return false
	}
	if _, s := m.place(); s != nil {
		return s.Founder == m.cfg.ID
	}
	founders := m.founders(peers)
	return m.shard.id == 0 && !slices.ContainsFunc(peers, (*wire.Node).GetSharded) && len(founders) > len(m.cfg.Peers)/2 && founders[0] == m.cfg.ID
}

// foreign reports whether a peer and this node hold the data of different clusters.
func (m *member) foreign(peer *wire.Node) bool {
	return peer.GetCluster() != 0 && !m.replica().Accepts(peer.GetCluster())
}

// settled reports whether the member is in its Raft group as it is meant to be, or has no business there.
func (m *member) settled() bool {
	voter := !m.cfg.NonVoter
	if p, s := m.place(); p != nil {
		if !p.Admits(m.cfg.ID, m.shard.id) {
			return true
		}
		voter = s.Has(m.cfg.ID)
	}
	self, err := m.replica().Member(m.cfg.ID)
	return err == nil && self.Voter == voter && !m.replica().Learner()
}

// campaign spares the group a wait for its first election. One node does it, so that the votes are not split.
func (m *member) campaign() {
	first := ""
	if _, s := m.place(); s != nil {
		first = s.Leader
	} else if members := m.replica().Members().Members; len(members) > 0 {
		first = members[0].ID
	}
	if first == m.cfg.ID {
		m.replica().Campaign()
	}
}

// stayJoined joins once, and again whenever a placement calls for that.
func (m *member) stayJoined(ctx context.Context) {
	m.campaign()
	for first := true; ; first = false {
		placed, pause := m.node.placed.next(), forever
		m.checkReplaced()
		if first || m.node.sharded() {
			m.join(ctx)
		}
		if m.node.sharded() {
			pause = warnAfter * m.cfg.Timeout
		}
		if !await(ctx, placed, pause) {
			return
		}
	}
}

// join returns once the member is settled.
func (m *member) join(ctx context.Context) {
	var target uint64 // where the leader's log ended at the first request
	for tries := 0; !m.settled() && ctx.Err() == nil; tries++ {
		m.checkReplaced()
		route, peers := m.shard.route.Load(), m.probe(ctx)
		if slices.ContainsFunc(peers, (*wire.Node).GetSharded) {
			m.node.beCurious()
		}
		var err error
		if m.mayBootstrap(peers) {
			err = m.replica().Bootstrap(m.peers())
			m.replica().Campaign()
		}
		if _, known := m.leaderKnownTo(peers); cmp.Or(route.addr, known) != "" && !m.settled() {
			var index uint64
			index, err = m.askToJoin(ctx, cmp.Or(route.addr, known), target > 0 && m.replica().Committed() >= target)
			target = cmp.Or(target, index)
		}
		switch {
		case errors.Is(err, errs.ErrNotFound):
			m.node.noteRemoval()
			return
		case err != nil:
			m.joinFailure.Store(new(err.Error()))
		default:
			m.joinFailure.Store(nil)
		}
		m.diagnose(peers)
		pause := m.cfg.Timeout / 4
		if m.node.sharded() { // The other members may be opening their stores just now.
			pause = backoff(tries, pause)
		}
		await(ctx, route.changed, pause)
	}
	m.joinFailure.Store(nil)
}

// leaderKnownTo returns a leader that one of the peers in this node's cluster knows, or empty strings.
func (m *member) leaderKnownTo(peers []*wire.Node) (id, addr string) {
	for _, peer := range peers {
		if id := peer.GetLeader(); id != "" && !m.foreign(peer) {
			return id, cmp.Or(m.node.address(id), peer.GetLeaderAddr())
		}
	}
	return "", ""
}

// checkRemoval asks the leader whether the node is still a member, since Raft may not get to tell one that it removes.
// With a placement, that asks to be taken back.
func (m *member) checkRemoval(ctx context.Context, peers []*wire.Node) {
	if _, leader := m.leaderKnownTo(peers); leader != "" && !m.replica().Learner() && !m.node.removed.Load() {
		if _, err := m.askToJoin(ctx, leader, false); errors.Is(err, errs.ErrNotFound) {
			m.node.noteRemoval()
		}
	}
}

func (m *member) askToJoin(ctx context.Context, leader string, caughtUp bool) (lastIndex uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*m.cfg.Timeout)
	defer cancel()
	if caughtUp {
		m.replica().AllowVote()
	}
	res, err := memberAt(leader, m.shard.id, m.node.network.probes).Join(ctx, &wire.JoinRequest{
		Id: m.cfg.ID, Addr: m.cfg.Peers[m.cfg.ID], Voter: !m.cfg.NonVoter, Learner: m.replica().Learner(), CaughtUp: caughtUp,
	})
	return res.GetLastIndex(), cmp.Or(wire.PlainError(err), err)
}
