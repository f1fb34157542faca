package node

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// service has the calls that nodes make to one another.
type service struct{ node *Node }

// memberIn returns the node's member of the shard that a request names.
func (n *Node) memberIn(header http.Header) (*member, error) {
	s, err := n.shardIn(header)
	if err != nil {
		return nil, err
	} else if m := s.member.Load(); m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("%w: node %q does not hold shard %d", errs.ErrUnavailable, n.cfg.ID, s.id)
}

func requestHeader(ctx context.Context) http.Header {
	info, _ := connect.CallInfoForHandlerContext(ctx)
	return info.RequestHeader()
}

// GetNode answers for shard 0 even without holding that, since a new node asks whichever peers it has been given.
func (s service) GetNode(ctx context.Context, _ *wire.GetNodeRequest) (*wire.Node, error) {
	n := s.node
	node := &wire.Node{Id: n.cfg.ID, Peers: slices.Sorted(maps.Keys(n.cfg.Peers)), NonVoter: n.cfg.NonVoter, Learner: true, Sharded: n.sharded()}
	m, err := n.memberIn(requestHeader(ctx))
	if shard, _ := n.shardIn(requestHeader(ctx)); err != nil && shard == &n.shards[0] {
		return node, nil
	} else if err != nil {
		return nil, wire.ErrorOf(err)
	}
	r := m.replica()
	node.Learner, node.Cluster, node.LastIndex = r.Learner(), r.Cluster(), r.LastIndex()
	node.Leader, node.LeaderAddr = r.Leader()
	if c := m.condition(); c.unhealthy {
		node.Problem = c.String()
	}
	if free := r.FreeBytes(); free >= 0 {
		node.FreeBytes = &free
	}
	return node, nil
}

func (s service) Compact(ctx context.Context, req *wire.CompactRequest) (*wire.Compacted, error) {
	if bytes.Compare(req.GetStart(), req.GetEnd()) >= 0 {
		return nil, wire.ErrorOf(errs.Invalid("the range to compact is empty"))
	}
	m, err := s.node.memberIn(requestHeader(ctx))
	if err == nil {
		err = m.replica().Compact(req)
	}
	if err != nil {
		return nil, wire.ErrorOf(err)
	}
	return &wire.Compacted{}, nil
}

func (s service) Gossip(_ context.Context, theirs *wire.Rumor) (*wire.Rumor, error) {
	if err := s.node.hear(theirs); err != nil {
		return nil, wire.ErrorOf(err)
	}
	return s.node.rumor(theirs.GetVersion()), nil
}

func (s service) Join(ctx context.Context, req *wire.JoinRequest) (*wire.Joined, error) {
	m, err := s.node.memberIn(requestHeader(ctx))
	if err == nil {
		err = m.admit(req)
	}
	if err != nil {
		return nil, wire.ErrorOf(err)
	}
	return &wire.Joined{LastIndex: m.replica().LastIndex()}, nil
}

// admit takes back a member that has been removed only if a placement says so.
func (m *member) admit(req *wire.JoinRequest) error {
	leadership, id := m.leading(), req.GetId()
	if leadership == nil {
		return fmt.Errorf("%w: node %q does not lead", errs.ErrUnavailable, m.cfg.ID)
	}
	if err := cmp.Or(CheckPeer(id, req.GetAddr()), leadership.term.Verify()); err != nil {
		return err
	}
	p, s := m.place()
	if (p != nil || m.shard.id > 0) && (p == nil || !p.Admits(id, m.shard.id)) {
		return fmt.Errorf("%w: node %q has not been given shard %d", errs.ErrUnavailable, id, m.shard.id)
	}
	switch _, unknown := m.replica().Member(id); {
	case unknown != nil && (req.GetLearner() || p != nil):
		if err := m.replica().Admit(id, req.GetAddr(), false); err != nil {
			return err
		}
		if p == nil {
			m.log.Info("a node joins", "member", id, "addr", req.GetAddr())
		}
		return nil
	case unknown == nil && req.GetCaughtUp() && p != nil:
		return m.replica().Admit(id, req.GetAddr(), s.Has(id))
	case unknown == nil && req.GetCaughtUp():
		return m.replica().Admit(id, req.GetAddr(), req.GetVoter())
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
