package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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
		c.text = "it waits for the leader, " + leader + ", to reach it"
	case n.replica().LastIndex() > 0 && len(silent) > 0:
		c.text = "it waits for " + list(silent) + " to answer, since a leader needs a majority of the voters"
	case n.replica().LastIndex() > 0:
		c.text = "it waits for an election, which needs a majority of the voters to have caught up"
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
