package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/cluster/placement"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// Each node of a cluster with shards exchanges a rumor with each other: at once when it has come to lead or has changed the
// placement, and otherwise every few timeouts. A rumor says what its sender leads, and has the placement if the other lacks that.
// So a node finds all leaders, and all nodes agree on the placement, whichever shards have no quorum.

const (
	// gossipTime is how many timeouts lie between two exchanges with one node.
	gossipTime = 4
	// maxNodes is how many a cluster may have.
	maxNodes = 256
)

type gossip struct {
	// curious is set once the cluster has several shards, or some node asks for them. Until then there is no gossip.
	curious atomic.Bool
	// announced is raised when all nodes should hear from this one, and reported when the leader of shard 0 should.
	announced, reported signal
	heard               signal // raised when a rumor differs from the last

	newsMu sync.Mutex
	news   map[string]news
}

// news is the last that has come from a node.
type news struct {
	*wire.Rumor
	at time.Time
}

// cluster returns the number of that whose data the node holds, or zero.
func (n *Node) cluster() uint64 {
	if p := n.placement.Load(); p != nil {
		return p.Cluster
	} else if m := n.shards[0].member.Load(); m != nil {
		return m.replica().Cluster()
	}
	return 0
}

// rumor returns the node's own, for one that has a version of the placement.
func (n *Node) rumor(theirs uint64) *wire.Rumor {
	cfg := &n.cfg
	r := &wire.Rumor{
		Id: cfg.ID, Addr: cfg.Peers[cfg.ID], NonVoter: cfg.NonVoter, Newcomer: n.newcomer(), Cluster: n.cluster(),
		Shards: wire.Narrow(cfg.Shards), Replicas: wire.Narrow(cfg.Replicas),
	}
	if p := n.placement.Load(); p != nil {
		r.Version = p.Version
		if theirs < p.Version {
			r.Placement = p.Encode()
		}
	}
	for m := range n.members {
		if l := m.leading(); l != nil {
			r.Leaderships = append(r.Leaderships, l.report.Load())
		}
	}
	if c := n.condition(); c.unhealthy {
		r.Problem = c.String()
	}
	return r
}

// hear takes in another node's rumor, which it owns from then on.
func (n *Node) hear(r *wire.Rumor) error {
	if err := CheckPeer(r.GetId(), r.GetAddr()); err != nil {
		return err
	}
	if own := n.cluster(); own != 0 && r.GetCluster() != 0 && own != r.GetCluster() {
		return fmt.Errorf("%w: %w", errs.ErrConflict, replica.ErrOtherCluster)
	}
	if r.GetId() == n.cfg.ID {
		return fmt.Errorf("%w: two nodes have the ID %q", errs.ErrConflict, r.GetId())
	}
	if len(r.GetPlacement()) > 0 {
		p, err := placement.Decode(r.GetPlacement())
		if err != nil || p.Cluster != r.GetCluster() {
			return errs.Invalid("the placement is malformed")
		}
		n.adopt(p)
		r.Placement = nil
	}
	if r.GetShards() > 1 {
		n.beCurious()
	}
	for _, l := range r.GetLeaderships() {
		if id := l.GetShard(); id >= 0 && id < backend.MaxShards {
			n.shards[id].hear(claim{r.GetId(), r.GetAddr(), l.GetTerm()})
		}
	}
	before := n.address(r.GetId())
	n.note(r)
	if n.address(r.GetId()) != before {
		for id := range n.shardCount() {
			n.shards[id].readdress()
		}
	}
	return nil
}

func (n *Node) beCurious() {
	if !n.curious.Swap(true) {
		n.placed.raise()
	}
}

func (n *Node) note(r *wire.Rumor) {
	n.newsMu.Lock()
	defer n.newsMu.Unlock()
	if n.news == nil || len(n.news) > 2*maxNodes {
		n.news = map[string]news{}
	}
	last := n.news[r.GetId()]
	n.news[r.GetId()] = news{r, time.Now()}
	if !proto.Equal(last.Rumor, r) || !n.recent(last) {
		n.heard.raise()
	}
}

// recent reports whether a node has missed no more than one exchange.
func (n *Node) recent(last news) bool {
	return last.Rumor != nil && time.Since(last.at) < (2*gossipTime+2)*n.cfg.Timeout
}

// allNews returns the last word of each node, this one included.
func (n *Node) allNews() map[string]news {
	all := map[string]news{n.cfg.ID: {n.rumor(^uint64(0)), time.Now()}}
	n.newsMu.Lock()
	defer n.newsMu.Unlock()
	maps.Copy(all, n.news)
	return all
}

func (n *Node) newsOf(id string) news {
	n.newsMu.Lock()
	defer n.newsMu.Unlock()
	return n.news[id]
}

func (n *Node) forgetNews(id string) {
	n.newsMu.Lock()
	defer n.newsMu.Unlock()
	delete(n.news, id)
}

// others returns the address of each node to gossip with.
func (n *Node) others() map[string]string {
	addrs := map[string]string{}
	p := n.placement.Load()
	if m := n.shards[0].member.Load(); p == nil && m != nil {
		for _, other := range m.replica().Members().Members {
			addrs[other.ID] = other.Addr
		}
	}
	if p == nil || p.Node(n.cfg.ID) == nil {
		maps.Copy(addrs, n.cfg.Peers)
	}
	for i := 0; p != nil && i < len(p.Nodes); i++ {
		addrs[p.Nodes[i].ID] = n.address(p.Nodes[i].ID)
	}
	delete(addrs, n.cfg.ID)
	return addrs
}

// spread keeps a goroutine for each of the others.
func (n *Node) spread() {
	type peer struct{ id, addr string }
	running := map[peer]context.CancelFunc{}
	for {
		placed, pause := n.placed.next(), forever
		var others map[string]string
		if n.curious.Load() {
			others, pause = n.others(), gossipTime*n.cfg.Timeout
		}
		for p, stop := range running {
			if others[p.id] != p.addr {
				stop()
				delete(running, p)
			}
		}
		for id, addr := range others {
			if p := (peer{id, addr}); running[p] == nil {
				ctx, stop := context.WithCancel(n.life)
				running[p] = stop
				n.background.Go(func() { n.gossipWith(ctx, id, addr) })
			}
		}
		if !await(n.life, placed, pause) {
			return
		}
	}
}

func (n *Node) gossipWith(ctx context.Context, id, addr string) {
	for failures := 0; ctx.Err() == nil; {
		announced, reported, pause := n.announced.next(), n.reported.next(), gossipTime*n.cfg.Timeout
		claims := n.claimsOf(id)
		answer, err := n.exchange(ctx, id, addr)
		failures++
		if err == nil {
			failures = 0
		} else {
			pause = backoff(failures+3, pause)
		}
		for shard, c := range claims {
			leads := slices.ContainsFunc(answer.GetLeaderships(), func(l *wire.Leadership) bool { return int(l.GetShard()) == shard })
			if !leads && (err == nil || !n.recent(n.newsOf(id))) {
				n.shards[shard].forget(c)
			}
		}
		if id != n.shards[0].route.Load().leader {
			reported = nil
		}
		select {
		case <-announced:
		case <-reported:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// claimsOf returns those of one node, by shard.
func (n *Node) claimsOf(id string) map[int]claim {
	claims := map[int]claim{}
	for shard := range n.shardCount() {
		if c := n.shards[shard].lastHeard(); c.leader == id {
			claims[shard] = c
		}
	}
	return claims
}

// exchange returns the other's rumor, which has been taken in.
func (n *Node) exchange(ctx context.Context, id, addr string) (*wire.Rumor, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*n.cfg.Timeout)
	defer cancel()
	answer, err := memberAt(addr, 0, n.network.pooled).Gossip(ctx, n.rumor(n.newsOf(id).GetVersion()))
	switch refusal := wire.PlainError(err); {
	case connect.CodeOf(err) == connect.CodeUnimplemented:
		err = errors.New("it runs a release without shards; upgrade it")
	case connect.CodeOf(err) == connect.CodeUnauthenticated:
		err = errors.New("it has another token")
	case refusal != nil:
		err = refusal
	case err != nil:
		return nil, err
	case answer.GetId() != id:
		err = fmt.Errorf("it is node %.64q, not %q", answer.GetId(), id)
	default:
		err = n.hear(answer)
	}
	if err != nil {
		n.network.warnOnce(addr, err)
		return nil, err
	}
	return answer, nil
}

// askAll makes one exchange with each of the others.
func (n *Node) askAll(ctx context.Context) {
	others := n.others()
	directory.Each(slices.Collect(maps.Keys(others)), func(_ int, id string) error {
		_, err := n.exchange(ctx, id, others[id])
		return err
	})
}
