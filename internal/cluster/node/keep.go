package node

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/cluster/placement"
)

// keeper has the node hold the shards that the placement gives it, and no others. Its fields, but for the atomic ones, belong to
// Open and then to keep.
type keeper struct {
	disk  Disk
	saved uint64 // the version of the placement on the disk
	// parts is what the memory is divided by. It leaves room for a few more shards, since it takes a restart of all replicas to raise it.
	parts int

	listed  atomic.Bool               // a placement has had the node
	removed atomic.Bool               // a leader has said so, or a placement lacks it
	failure atomic.Pointer[string]    // why the last try to follow the placement has failed
	holding atomic.Pointer[time.Time] // when the present try began, or nil
}

// defaultReplicas is how many a shard has, unless the cluster had more voters before it got shards.
const defaultReplicas = 3

// openMembers opens the shards on the disk, apart from those that the placement there has taken away.
func (n *Node) openMembers() error {
	shards, err := n.disk.Shards()
	if err != nil {
		return err
	}
	value, err := n.disk.Placement()
	if err != nil {
		return err
	}
	total := slices.Max(append(shards, 0)) + 1
	held := len(shards)
	if value != nil {
		p, err := placement.Decode(value)
		if err != nil {
			return err
		}
		n.placement.Store(p)
		n.listed.Store(true)
		n.saved, total, held = p.Version, len(p.Shards), len(p.Held(n.cfg.ID))
		shards = slices.DeleteFunc(shards, func(id int) bool { return !p.Holds(n.cfg.ID, id) })
	}
	if n.cfg.Shards > 0 && n.cfg.Shards < total {
		n.log.Warn("the node asks for fewer shards than the cluster has, and their number cannot be lowered", "asked", n.cfg.Shards, "shards", total)
	}
	if n.cfg.Shards > total {
		total, held = n.cfg.Shards, max(held, n.expectedShare())
	}
	n.parts = partsFor(held, total)
	n.curious.Store(total > 1)
	for _, id := range shards {
		if _, err := n.openMember(id, n.parts); err != nil {
			return inShard(id, total > 1, err)
		}
	}
	return nil
}

// expectedShare returns how many shards the node will have if the cluster is as its configuration says.
func (n *Node) expectedShare() int {
	if n.cfg.NonVoter {
		return n.cfg.Shards
	}
	nodes := len(n.cfg.Peers)
	return (n.cfg.Shards*cmp.Or(n.cfg.Replicas, defaultReplicas) + nodes - 1) / nodes
}

func partsFor(held, total int) int { return min(held+max(1, held/4), total) }

func inShard(id int, sharded bool, err error) error {
	if err == nil || !sharded {
		return err
	}
	return fmt.Errorf("shard %d: %w", id, err)
}

// adopt takes a placement of the node's cluster, unless it has a newer one.
func (n *Node) adopt(p *placement.Placement) {
	for old := n.placement.Load(); old == nil || old.Version < p.Version; old = n.placement.Load() {
		if n.placement.CompareAndSwap(old, p) {
			n.followPlacement()
		}
	}
}

func (n *Node) followPlacement() {
	p := n.placement.Load()
	if p == nil {
		return
	}
	switch self := p.Node(n.cfg.ID); {
	case n.newcomer() && (self == nil || self.Leaving): // Late news of an earlier node with its ID must not make it a removed one.
	case self != nil:
		n.listed.Store(true)
	case n.placement.Load() == p: // or else a later one may have listed it
		n.noteRemoval()
	}
	n.curious.Store(true)
	n.peers.Raise(len(p.Shards))
	n.Raise(len(p.Shards))
	n.raiseStale(len(p.Shards))
	n.placed.raise()
}

// newcomer reports whether the node has never been one of a cluster.
func (n *Node) newcomer() bool {
	m := n.shards[0].member.Load()
	return !n.listed.Load() && !n.removed.Load() && m != nil && m.replica().Learner()
}

func (n *Node) noteRemoval() {
	if !n.removed.Swap(true) {
		n.log.Error("the node has been removed from the cluster; to join again, empty its directory")
	}
}

// keep follows each placement, and tries again for as long as that fails. A failure stands for a while, or else the move that is
// taken back for it would begin again at once.
func (n *Node) keep() {
	var failed time.Time
	for logged := ""; ; {
		placed, pause := n.placed.next(), forever
		n.holding.Store(new(time.Now()))
		err := n.hold(n.placement.Load())
		n.holding.Store(nil)
		if err != nil && n.life.Err() == nil {
			failed = time.Now()
			n.failure.Store(new(err.Error()))
			if err.Error() != logged {
				n.log.Error("the node cannot hold the shards that it is given, and keeps trying", "error", err)
			}
			logged, pause = err.Error(), maxWait*n.cfg.Timeout/4
		} else if rest := time.Until(failed.Add(downTime * n.cfg.Timeout)); rest > 0 {
			pause = rest
		} else {
			n.failure.Store(nil)
			logged = ""
		}
		if !await(n.life, placed, pause) {
			return
		}
	}
}

// hold deletes shards before it opens others, for the sake of the disk and the memory. A node that has been removed keeps its files.
func (n *Node) hold(p *placement.Placement) error {
	if p == nil || n.newcomer() || n.Err() != nil {
		return nil
	}
	held := p.Held(n.cfg.ID)
	for m := range n.members {
		if !slices.Contains(held, m.shard.id) && m.isAlone() && p.Node(n.cfg.ID) != nil {
			held = append(held, m.shard.id)
		}
	}
	if len(held) > n.parts {
		n.parts = partsFor(len(held), len(p.Shards))
	}
	if p.Version > n.saved && n.listed.Load() {
		if err := n.disk.SavePlacement(p.Encode()); err != nil {
			return err
		}
		n.saved = p.Version
	}
	for m := range n.members {
		if !slices.Contains(held, m.shard.id) {
			n.dismiss(m)
		}
	}
	var failure error
	if p.Node(n.cfg.ID) != nil {
		failure = n.removeOthers(held)
	}
	for m := range n.members {
		if m.parts != n.parts {
			n.dismiss(m)
			failure = cmp.Or(failure, n.startMember(m.shard.id))
		}
	}
	for _, id := range held {
		if n.shards[id].member.Load() == nil {
			failure = cmp.Or(failure, n.startMember(id))
		}
	}
	return failure
}

// isAlone reports whether the member is the only one of its Raft group, as it is after a recovery. Nobody else has its data then.
func (m *member) isAlone() bool {
	members := m.replica().Members().Members
	return len(members) == 1 && members[0].ID == m.cfg.ID
}

func (n *Node) dismiss(m *member) {
	m.leave()
	m.shard.member.Store(nil)
	m.shard.follow("", "")
	_ = m.close() // Its log has all that it has promised.
}

func (n *Node) startMember(id int) error {
	if err := n.life.Err(); err != nil {
		return err
	}
	m, err := n.openMember(id, n.parts)
	if err == nil {
		m.start()
	}
	return inShard(id, true, err)
}

func (n *Node) removeOthers(held []int) error {
	shards, err := n.disk.Shards()
	for _, id := range shards {
		if slices.Contains(held, id) {
			continue
		}
		if err := n.disk.Remove(id); err != nil {
			return inShard(id, true, err)
		}
		n.log.Debug("the node has deleted its copy of a shard that others hold", "shard", id)
	}
	return err
}
