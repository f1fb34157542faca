package node

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"strconv"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// members serves the calls that nodes make to one another.
type members struct{ *Node }

func (m members) GetNode(context.Context, *wire.GetNodeRequest) (*wire.Node, error) {
	r := m.replica()
	leader, addr := r.Leader()
	node := &wire.Node{
		Id: m.cfg.ID, Peers: m.peerIDs(), NonVoter: m.cfg.NonVoter, Learner: r.Learner(), Cluster: r.Cluster(),
		LastIndex: r.LastIndex(), Leader: leader, LeaderAddr: addr,
	}
	if c := m.condition(); c.unhealthy {
		node.Problem = c.String()
	}
	if free := r.FreeBytes(); free >= 0 {
		node.FreeBytes = &free
	}
	return node, nil
}

func (m members) Compact(_ context.Context, req *wire.CompactRequest) (*wire.Compacted, error) {
	if bytes.Compare(req.GetStart(), req.GetEnd()) >= 0 {
		return nil, wire.ErrorOf(errs.Invalid("the range to compact is empty"))
	}
	if err := m.replica().Compact(req); err != nil {
		return nil, wire.ErrorOf(err)
	}
	return &wire.Compacted{}, nil
}

func (m members) Join(_ context.Context, req *wire.JoinRequest) (*wire.Joined, error) {
	if err := m.admit(req); err != nil {
		return nil, wire.ErrorOf(err)
	}
	return &wire.Joined{LastIndex: m.replica().LastIndex()}, nil
}

func (m members) admit(req *wire.JoinRequest) error {
	leadership := m.leading()
	if leadership == nil {
		return fmt.Errorf("%w: node %q does not lead", errs.ErrUnavailable, m.cfg.ID)
	}
	if err := cmp.Or(CheckPeer(req.GetId(), req.GetAddr()), leadership.term.Verify()); err != nil {
		return err
	}
	switch _, unknown := m.replica().Member(req.GetId()); {
	case unknown != nil && req.GetLearner():
		if err := m.replica().Admit(req.GetId(), req.GetAddr(), false); err != nil {
			return err
		}
		m.log.Info("a node joins", "member", req.GetId(), "addr", req.GetAddr())
		return nil
	case unknown == nil && req.GetCaughtUp():
		return m.replica().Admit(req.GetId(), req.GetAddr(), req.GetVoter())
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
