package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/replica"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
)

// An empty node cannot tell by itself whether it is to found a cluster, is new to one, or has lost its disk. So it asks
// its peers. It founds one if a majority of them are empty too, and none knows of any. Otherwise it has the leader add it,
// catches up, and only then votes.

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
					n.network.complain(addr, errors.New("it has another token"))
				case err == nil && answer.GetId() != id:
					n.network.complain(addr, fmt.Errorf("it is node %.64q, not %q", answer.GetId(), id))
				case err == nil:
					answers[i] = answer
				case ctx.Err() == nil && connect.CodeOf(err) != connect.CodeUnavailable:
					n.network.complain(addr, fmt.Errorf("it does not answer as a node (%.200w); check its address, and that all nodes have TLS or none", err))
				}
			})
		}
	}
	all.Wait()
	return slices.DeleteFunc(answers, func(a *wire.Node) bool { return a == nil })
}

// checkSeed refuses to bring a single broker's data into a cluster that has data of its own.
func (n *Node) checkSeed(state storage.Store) error {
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

func (n *Node) mayFound(peers []*wire.Node) bool {
	founders := 1
	for _, peer := range peers {
		if peer.GetLastIndex() > 1 {
			return false
		} else if !peer.GetNonVoter() && slices.Equal(peer.GetPeers(), n.peerIDs()) {
			founders++
		}
	}
	return !n.cfg.NonVoter && n.replica.LastIndex() == 0 && founders > len(n.cfg.Peers)/2
}

func (n *Node) settled() bool {
	self, err := n.replica.Member(n.cfg.ID)
	return err == nil && self.Voter != n.cfg.NonVoter && !n.replica.Learner()
}

// campaign spares the cluster a wait for its first election. One node does it, so that the votes are not split.
func (n *Node) campaign() {
	if members := n.replica.Members().Members; len(members) > 0 && members[0].ID == n.cfg.ID {
		n.replica.Campaign()
	}
}

// join returns once the node is the member that it is meant to be.
func (n *Node) join() {
	n.campaign()
	var target uint64 // where the leader's log ended at the first request
	for !n.settled() && n.life.Err() == nil {
		route, peers := n.route.Load(), n.probe(n.life)
		if n.mayFound(peers) {
			n.replica.Found(n.cfg.Peers)
			n.campaign()
		}
		if leader := cmp.Or(route.addr, n.leaderKnownTo(peers)); leader != "" && !n.settled() {
			index, err := n.askToJoin(leader, target > 0 && n.replica.Committed() >= target)
			if target = cmp.Or(target, index); errors.Is(err, errs.ErrNotFound) {
				n.noteRemoval()
				return
			}
		}
		select {
		case <-time.After(n.cfg.Timeout / 4):
		case <-route.changed:
		case <-n.life.Done():
		}
	}
}

// leaderKnownTo returns the address of a leader that one of the peers knows, or nothing.
func (n *Node) leaderKnownTo(peers []*wire.Node) (addr string) {
	for _, peer := range peers {
		addr = cmp.Or(addr, n.cfg.Peers[peer.GetLeader()], peer.GetLeaderAddr())
	}
	return addr
}

// checkRemoval asks the leader whether the node is still a member, since Raft may not get to tell one that it removes.
func (n *Node) checkRemoval(probe func() []*wire.Node) {
	if n.replica.Learner() || n.removed.Load() {
		return
	}
	if leader := n.leaderKnownTo(probe()); leader != "" {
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
		n.replica.Graduate()
	}
	res, err := memberAt(leader, n.network.probes).Join(ctx, &wire.JoinRequest{
		Id: n.cfg.ID, Addr: n.cfg.Peers[n.cfg.ID], Voter: !n.cfg.NonVoter, Learner: n.replica.Learner(), CaughtUp: caughtUp,
	})
	return res.GetLastIndex(), cmp.Or(wire.PlainError(err), err)
}

// members implements wire.ClusterHandler.
type members struct{ *Node }

func (m members) GetNode(context.Context, *wire.GetNodeRequest) (*wire.Node, error) {
	leader, addr := m.replica.Leader()
	return &wire.Node{
		Id: m.cfg.ID, Peers: m.peerIDs(), NonVoter: m.cfg.NonVoter, Learner: m.replica.Learner(),
		LastIndex: m.replica.LastIndex(), Leader: leader, LeaderAddr: addr,
	}, nil
}

func (m members) Join(_ context.Context, req *wire.JoinRequest) (*wire.Joined, error) {
	if err := m.admit(req); err != nil {
		return nil, wire.ErrorOf(err)
	}
	return &wire.Joined{LastIndex: m.replica.LastIndex()}, nil
}

func (m members) admit(req *wire.JoinRequest) error {
	reign := m.reign.Load()
	if reign == nil {
		return fmt.Errorf("%w: node %q does not lead", errs.ErrUnavailable, m.cfg.ID)
	} else if err := cmp.Or(CheckPeer(req.GetId(), req.GetAddr()), reign.term.Verify()); err != nil {
		return err
	}
	switch _, unknown := m.replica.Member(req.GetId()); {
	case unknown != nil && req.GetLearner():
		m.log.Info("a node joins", "member", req.GetId(), "addr", req.GetAddr())
		return m.replica.Admit(req.GetId(), req.GetAddr(), false)
	case unknown == nil && req.GetCaughtUp():
		return m.replica.Admit(req.GetId(), req.GetAddr(), req.GetVoter())
	default:
		return unknown
	}
}

var validID = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

// CheckPeer checks a member's ID and address.
func CheckPeer(id, addr string) error {
	if !validID.MatchString(id) {
		return errs.Invalid("node ID %.70q needs 1 to 64 letters, digits, dots, dashes or underscores", id)
	}
	host, port, err := net.SplitHostPort(addr)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 || host == "" || len(addr) > 300 {
		return errs.Invalid("node %q has the address %.300q; it needs host:port, at which the others reach it", id, addr)
	}
	return nil
}
