package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// condition says what keeps a node from taking part. It is zero if nothing does.
type condition struct {
	// unhealthy is set if the fault is the node's own. One that waits for others is well, since a deploy may start those only
	// once it is.
	unhealthy bool
	// text has node IDs at most, and so is for anybody. The detail may have paths and addresses.
	text, detail string
}

func (c condition) String() string {
	if c.detail != "" {
		return c.text + ": " + c.detail
	}
	return c.text
}

// Health reports whether the node is well, and says what is wrong with it or whom it waits for. It never waits for the disk.
func (n *Node) Health() (healthy bool, note string) {
	c := n.condition()
	return !c.unhealthy, c.text
}

// condition returns the worst of the members'.
func (n *Node) condition() (worst condition) {
	if failure := n.failure.Load(); failure != nil {
		return condition{unhealthy: true, text: "it cannot hold the shards that it is given", detail: *failure}
	}
	if since := n.holding.Load(); since != nil && time.Since(*since) > downTime*n.cfg.Timeout {
		return condition{unhealthy: true, text: replica.ErrStalled.Error()}
	}
	if n.removed.Load() {
		worst = removed
	}
	for m := range n.members {
		c := m.condition()
		if c.text == "" || worst.unhealthy || worst.text != "" && !c.unhealthy {
			continue
		}
		worst = c
		if n.sharded() {
			worst.text = fmt.Sprintf("shard %d: %s", m.shard.id, c.text)
		}
	}
	return worst
}

var removed = condition{text: "it has been removed from the cluster"}

func (m *member) condition() condition {
	switch err, leaderless := m.replica().Err(), m.leaderless.Load(); {
	case errors.Is(err, replica.ErrStalled):
		return condition{unhealthy: true, text: replica.ErrStalled.Error()}
	case err != nil:
		return condition{unhealthy: true, text: "its store has failed", detail: err.Error()}
	case m.node.removed.Load():
		return removed
	case leaderless != nil && m.leader() == "":
		return *leaderless
	}
	return condition{}
}

// withCondition adds the condition of the node's member, if it has one, to an error.
func (s *shard) withCondition(err error) error {
	m := s.member.Load()
	if m == nil {
		return err
	}
	if c := m.condition(); c.text != "" {
		return fmt.Errorf("%w (node %q: %s)", err, m.cfg.ID, c)
	}
	return err
}

// diagnose notes and returns why the node has no leader, given the answers of its peers.
func (m *member) diagnose(peers []*wire.Node) (c condition) {
	list := func(ids []string) string { return strings.Join(ids, ", ") }
	foreign, silent, holders := idsOf(peers, m.foreign), m.silent(peers), idsOf(peers, hasData)
	led := slices.ContainsFunc(peers, func(peer *wire.Node) bool { return m.foreign(peer) && peer.GetLeader() != "" })
	leader, _ := m.leaderKnownTo(peers)
	_, s := m.place()
	switch joinFailure := m.joinFailure.Load(); {
	case led || len(foreign) > len(m.peers())/2:
		c.unhealthy = true
		c.text = "it holds the data of another cluster than " + list(foreign) + "; to join theirs, empty its directory"
	case joinFailure != nil:
		c.text, c.detail = "it cannot join", *joinFailure
	case leader != "":
		c.text = "it waits for the leader, " + leader + ", to reach it; if it has moved, list its new address in the peers of the others too"
	case m.replica().LastIndex() > 0 && len(silent) > 0:
		c.text = "it waits for " + list(silent) + " to answer, since a leader needs a majority of the voters"
	case m.replica().LastIndex() > 0:
		c.text = "it waits for an election, which needs a majority of the voters to have caught up; if most have lost their data, recover this node"
	case len(holders) > 0:
		c.text = "it is empty, and waits for the cluster of " + list(holders) + " to elect a leader; recover that if its quorum is lost for good"
	case len(silent) > 0:
		c.text = "it is empty, and waits for " + list(silent) + " to answer, since founding a cluster needs all peers"
	case s != nil && s.Founder != "":
		c.text = "it is empty, and waits for " + s.Founder + " to found the shard"
	case s != nil:
		c.text = "it is empty, and so are the shard's other members; restore a backup"
	case len(m.founders(peers)) <= len(m.cfg.Peers)/2:
		c.text = "it is empty, and founding a cluster needs a majority of the peers to be voters that list the same peers"
	default:
		c.text = "it is empty, and waits for " + m.founders(peers)[0] + " to found the cluster"
	}
	m.leaderless.Store(&c)
	return c
}

// warnAfter is the number of election timeouts after which a missing leader or member is worth a warning. An election or a hand-over takes fewer.
const warnAfter = 4

// monitor logs, once each time, why the node has no leader, that it has been removed, or that it leads and a member is unwell.
func (m *member) monitor(ctx context.Context) {
	leaderless, warned, members := 0, "", map[string]memberHistory{}
	for directory.Sleep(ctx, replica.NextBeat(m.cfg.Timeout)) {
		leader := m.leader()
		leaderless++
		if leader != "" {
			leaderless, warned = 0, ""
			m.leaderless.Store(nil)
		} else if leaderless%warnAfter == 0 {
			peers := m.probe(ctx)
			m.checkRemoval(ctx, peers)
			reason := m.diagnose(peers).String()
			if (leaderless == warnAfter || reason != warned) && ctx.Err() == nil && m.leader() == "" {
				m.log.Warn("the cluster has no leader that this node can reach", "reason", reason, "silent", m.silent(peers))
			}
			warned = reason
		}
		if leader == m.cfg.ID {
			members = m.monitorMembers(members)
		} else {
			clear(members)
		}
	}
}

// memberHistory is how a member has fared in the leader's last looks.
type memberHistory struct {
	silent  int // for how many in a row it has been unreachable
	problem string
}

func (m *member) monitorMembers(before map[string]memberHistory) map[string]memberHistory {
	now := map[string]memberHistory{}
	for _, other := range m.replica().Members().Members {
		was, is := before[other.ID], memberHistory{problem: other.Problem}
		if !other.Reachable {
			is.silent = was.silent + 1
		}
		if is.silent == warnAfter {
			m.log.Warn("a member does not answer", "member", other.ID)
		} else if other.Reachable && was.silent >= warnAfter {
			m.log.Info("a member answers again", "member", other.ID)
		}
		if is.problem != "" && is.problem != was.problem {
			m.log.Warn("a member has a problem", "member", other.ID, "problem", is.problem)
		}
		now[other.ID] = is
	}
	return now
}
