package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/rpc/wire"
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

func (n *Node) condition() condition {
	switch err, leaderless := n.replica().Err(), n.leaderless.Load(); {
	case errors.Is(err, replica.ErrStalled):
		return condition{unhealthy: true, text: replica.ErrStalled.Error()}
	case err != nil:
		return condition{unhealthy: true, text: "its store has failed", detail: err.Error()}
	case n.removed.Load():
		return condition{text: "it has been removed from the cluster"}
	case leaderless != nil && n.Leader() == "":
		return *leaderless
	}
	return condition{}
}

// withCondition adds the node's condition to an error.
func (n *Node) withCondition(err error) error {
	if c := n.condition(); c.text != "" {
		return fmt.Errorf("%w (node %q: %s)", err, n.cfg.ID, c)
	}
	return err
}

// diagnose notes and returns why the node has no leader, given the answers of its peers.
func (n *Node) diagnose(peers []*wire.Node) (c condition) {
	list := func(ids []string) string { return strings.Join(ids, ", ") }
	foreign, silent, holders := idsOf(peers, n.foreign), n.silent(peers), idsOf(peers, hasData)
	led := slices.ContainsFunc(peers, func(peer *wire.Node) bool { return n.foreign(peer) && peer.GetLeader() != "" })
	leader, _ := n.leaderKnownTo(peers)
	switch joinFailure := n.joinFailure.Load(); {
	case led || len(foreign) > len(n.cfg.Peers)/2:
		c.unhealthy = true
		c.text = "it holds the data of another cluster than " + list(foreign) + "; to join theirs, empty its directory"
	case joinFailure != nil:
		c.text, c.detail = "it cannot join", *joinFailure
	case leader != "":
		c.text = "it waits for the leader, " + leader + ", to reach it; if it has moved, list its new address in the peers of the others too"
	case n.replica().LastIndex() > 0 && len(silent) > 0:
		c.text = "it waits for " + list(silent) + " to answer, since a leader needs a majority of the voters"
	case n.replica().LastIndex() > 0:
		c.text = "it waits for an election, which needs a majority of the voters to have caught up; if most have lost their data, recover this node"
	case len(holders) > 0:
		c.text = "it is empty, and waits for the cluster of " + list(holders) + " to elect a leader; recover that if its quorum is lost for good"
	case len(silent) > 0:
		c.text = "it is empty, and waits for " + list(silent) + " to answer, since founding a cluster needs all peers"
	case len(n.founders(peers)) <= len(n.cfg.Peers)/2:
		c.text = "it is empty, and founding a cluster needs a majority of the peers to be voters that list the same peers"
	default:
		c.text = "it is empty, and waits for " + n.founders(peers)[0] + " to found the cluster"
	}
	n.leaderless.Store(&c)
	return c
}

// warnAfter is the number of election timeouts after which a missing leader or member is worth a warning. An election or a hand-over takes fewer.
const warnAfter = 4

// monitor logs, once each time, why the node has no leader, that it has been removed, or that it leads and a member is unwell.
func (n *Node) monitor() {
	leaderless, warned, members := 0, "", map[string]memberHistory{}
	for {
		select {
		case <-time.After(n.cfg.Timeout):
		case <-n.replica().Done():
			return
		case <-n.life.Done():
			return
		}
		leader := n.Leader()
		leaderless++
		if leader != "" {
			leaderless, warned = 0, ""
			n.leaderless.Store(nil)
		} else if leaderless%warnAfter == 0 {
			peers := n.probe(n.life)
			n.checkRemoval(peers)
			reason := n.diagnose(peers).String()
			if (leaderless == warnAfter || reason != warned) && n.life.Err() == nil && n.Leader() == "" {
				n.log.Warn("the cluster has no leader that this node can reach", "reason", reason, "silent", n.silent(peers))
			}
			warned = reason
		}
		if leader == n.cfg.ID {
			members = n.monitorMembers(members)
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

func (n *Node) monitorMembers(before map[string]memberHistory) map[string]memberHistory {
	now := map[string]memberHistory{}
	for _, m := range n.replica().Members().Members {
		was, is := before[m.ID], memberHistory{problem: m.Problem}
		if !m.Reachable {
			is.silent = was.silent + 1
		}
		if is.silent == warnAfter {
			n.log.Warn("a member does not answer", "member", m.ID)
		} else if m.Reachable && was.silent >= warnAfter {
			n.log.Info("a member answers again", "member", m.ID)
		}
		if is.problem != "" && is.problem != was.problem {
			n.log.Warn("a member has a problem", "member", m.ID, "problem", is.problem)
		}
		now[m.ID] = is
	}
	return now
}
