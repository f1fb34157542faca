package node

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/cluster/placement"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
)

// downTime is how many timeouts of silence make a node count as down, and a shard as stuck.
const downTime = 40

// unfitTime is how many timeouts a node is given no shards after it has had no room for one.
const unfitTime = 120

// controller changes the placement, on the leader of shard 0. Nobody hears of a change before that shard has stored it.
type controller struct {
	node   *Node
	member *member
	engine *engine.Engine
	// founding is set if the cluster had no data before this leader.
	founding bool
	began    time.Time

	turn    chan struct{} // a lock for what follows
	stored  uint64        // the version in shard 0
	led     [backend.MaxShards]time.Time
	unfit   map[string]time.Time // when a leader has last said that of each node
	waiting string               // what has last been logged as holding up new shards
}

// newController reads the placement, and writes the first if that is due. So the first topics of a new cluster find all its shards.
func newController(ctx context.Context, m *member, e *engine.Engine, founding bool) (*controller, error) {
	c := &controller{node: m.node, member: m, engine: e, founding: founding, began: time.Now(), turn: make(chan struct{}, 1), unfit: map[string]time.Time{}}
	value, shards, err := e.Placement(ctx)
	switch {
	case err != nil:
		return nil, err
	case value != nil:
		p, err := placement.Decode(value)
		if err != nil {
			return nil, err
		}
		c.stored = p.Version
		c.node.adopt(p)
	case shards > 1:
		return c, c.placeRestored(ctx, shards)
	case founding && m.cfg.Shards > 1:
		c.node.askAll(ctx)
		return c, c.step(ctx)
	}
	return c, nil
}

// placeRestored begins the placement of a backup, all of whose shards are on this node.
func (c *controller) placeRestored(ctx context.Context, shards int) error {
	cfg := c.member.cfg
	p := &placement.Placement{Cluster: c.node.cluster(), Replicas: cmp.Or(cfg.Replicas, defaultReplicas)}
	p.Add(placement.Node{ID: cfg.ID, Addr: cfg.Peers[cfg.ID]})
	for id := range shards {
		if c.node.shards[id].member.Load() == nil {
			return fmt.Errorf("%w: the directory lacks shard %d of %d; restore the whole backup", storage.ErrCorrupt, id, shards)
		}
		p.Shards = append(p.Shards, placement.Shard{Members: []string{cfg.ID}, Leader: cfg.ID})
	}
	return c.commit(ctx, p)
}

// run takes a step whenever there is news, until the leadership ends.
func (c *controller) run(ctx context.Context) {
	if c.node.sharded() { // After a recovery of shard 0, others may have a later placement.
		c.node.askAll(ctx)
	}
	for logged := ""; ; {
		heard, reported, pause := c.node.heard.next(), c.node.reported.next(), forever
		if err := c.step(ctx); err != nil && ctx.Err() == nil && c.engine.Err() == nil && err.Error() != logged {
			logged = err.Error()
			c.node.log.Warn("the placement of the shards cannot be changed", "error", err)
		}
		if c.node.curious.Load() {
			pause = gossipTime * c.member.cfg.Timeout
		}
		select {
		case <-heard:
		case <-reported:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// edit stores what a function makes of the placement, if that differs. There may be none yet, and the function may leave it so.
func (c *controller) edit(ctx context.Context, change func(*placement.Placement, map[string]news) (*placement.Placement, error)) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	old := c.node.placement.Load()
	var draft *placement.Placement
	if old != nil {
		draft = old.Clone()
	}
	next, err := change(draft, c.node.allNews())
	if err != nil || next == nil || old != nil && old.Version == c.stored && bytes.Equal(old.Encode(), next.Encode()) {
		return err
	}
	if err := c.commit(ctx, next); err != nil {
		return err
	}
	c.logChanges(cmp.Or(old, new(placement.Placement)), next)
	return nil
}

// commit disregards the caller's cancelling, since a version that has been stored must not be given out again.
func (c *controller) commit(ctx context.Context, p *placement.Placement) error {
	p.Version++
	if err := c.engine.SetPlacement(context.WithoutCancel(ctx), p.Encode(), len(p.Shards)); err != nil {
		return err
	}
	c.stored = p.Version
	c.node.adopt(p)
	c.node.announced.raise()
	return nil
}

func (c *controller) step(ctx context.Context) error {
	if !c.node.curious.Load() {
		return nil
	}
	return c.edit(ctx, func(p *placement.Placement, all map[string]news) (*placement.Placement, error) {
		first := p == nil
		if first {
			p = c.describeGroup(all)
		}
		if p == nil {
			return nil, nil
		}
		c.admit(p, all)
		shards, replicas := c.wanted(p, all)
		p.Replicas = replicas
		o := c.observe(p, all)
		if shards > len(p.Shards) && !p.Raise(shards, o) {
			c.logWait("too few nodes answer for their replicas")
		}
		if first && len(p.Shards) == 1 {
			return nil, nil
		}
		p.Advance(o)
		return p, nil
	})
}

// describeGroup returns the placement that a cluster with one shard has in effect. It is nil until all members have gossiped, and so
// are known to run a release that has shards.
func (c *controller) describeGroup(all map[string]news) *placement.Placement {
	p := &placement.Placement{Cluster: c.node.cluster(), Replicas: defaultReplicas, Shards: make([]placement.Shard, 1)}
	for _, m := range c.member.replica().Members().Members {
		last := all[m.ID]
		if !c.node.recent(last) {
			if time.Since(c.began) > gossipTime*c.member.cfg.Timeout {
				c.logWait(fmt.Sprintf("node %q does not answer, or runs an older release", m.ID))
			}
			return nil
		}
		p.Add(placement.Node{ID: m.ID, Addr: last.GetAddr(), NonVoter: last.GetNonVoter()})
		if m.Voter || !last.GetNonVoter() {
			p.Shards[0].Members = append(p.Shards[0].Members, m.ID)
		}
	}
	if !c.founding && len(p.Shards[0].Members) >= 5 { // It goes on surviving the loss of two.
		p.Replicas = 5
	}
	return p
}

// admit lists the newcomers, and follows the addresses and roles of the others.
func (c *controller) admit(p *placement.Placement, all map[string]news) {
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if last := all[id]; c.node.recent(last) && (p.Node(id) != nil || last.GetNewcomer() && len(p.Nodes) < maxNodes) {
			p.Add(placement.Node{ID: id, Addr: last.GetAddr(), NonVoter: last.GetNonVoter()})
		}
	}
}

// wanted returns the most that any node's configuration asks for. The replicas become fewer only once all nodes have been heard.
func (c *controller) wanted(p *placement.Placement, all map[string]news) (shards, replicas int) {
	for _, n := range p.Nodes {
		shards, replicas = max(shards, int(all[n.ID].GetShards())), max(replicas, int(all[n.ID].GetReplicas()))
		if all[n.ID].Rumor == nil {
			replicas = max(replicas, p.Replicas)
		}
	}
	return min(shards, backend.MaxShards), cmp.Or(replicas, p.Replicas)
}

func (c *controller) observe(p *placement.Placement, all map[string]news) placement.Observed {
	o := placement.Observed{Up: map[string]bool{}, Down: map[string]bool{}, Reports: map[int]placement.Report{}, Rivals: map[int][]uint64{}, Stuck: map[int]bool{}}
	long := func(last time.Time) bool {
		return min(time.Since(last), time.Since(c.began)) > downTime*c.member.cfg.Timeout
	}
	claims := map[int][]report{}
	for _, n := range p.Nodes {
		last := all[n.ID]
		o.Down[n.ID] = last.GetProblem() != "" || long(last.at)
		if !c.node.recent(last) {
			continue
		}
		o.Up[n.ID] = !o.Down[n.ID]
		for _, l := range last.GetLeaderships() {
			if id := int(l.GetShard()); id >= 0 && id < len(p.Shards) && !slices.Contains(p.Shards[id].Replaced, l.GetGroup()) {
				claims[id] = append(claims[id], report{n.ID, l})
			}
		}
	}
	for id, all := range claims {
		c.observeShard(&o, id, &p.Shards[id], all)
	}
	for id := range p.Shards {
		o.Stuck[id] = long(c.led[id])
	}
	maps.DeleteFunc(c.unfit, func(_ string, at time.Time) bool { return time.Since(at) > unfitTime*c.member.cfg.Timeout })
	o.Unfit = slices.Collect(maps.Keys(c.unfit))
	return o
}

// report is a leader's word on its shard.
type report struct {
	leader string
	*wire.Leadership
}

// observeShard goes by the latest leader of the shard's own Raft group, or of any if that has none.
func (c *controller) observeShard(o *placement.Observed, id int, s *placement.Shard, reports []report) {
	own := slices.DeleteFunc(slices.Clone(reports), func(r report) bool { return s.Group != 0 && r.GetGroup() != s.Group })
	if len(own) > 0 {
		c.led[id] = time.Now()
	} else {
		own = reports
	}
	r := slices.MaxFunc(own, func(a, b report) int { return cmp.Compare(a.GetTerm(), b.GetTerm()) })
	o.Reports[id] = placement.Report{Leader: r.leader, Group: r.GetGroup(), Version: r.GetVersion(), Members: r.GetMembers(), Ready: r.GetReady()}
	for _, other := range reports {
		if other.GetGroup() != r.GetGroup() {
			o.Rivals[id] = append(o.Rivals[id], other.GetGroup())
		}
	}
	if r.GetUnfit() != "" && r.GetUnfit() == s.Joining {
		c.unfit[s.Joining] = time.Now()
	}
}

// remove returns once a node's shards have moved. If the context or the leadership ends first, they go on moving.
func (c *controller) remove(ctx context.Context, id string) error {
	c.node.askAll(ctx) // A new leader may have heard from nobody.
	err := c.edit(ctx, func(p *placement.Placement, all map[string]news) (*placement.Placement, error) {
		if slices.Contains(p.Removed, id) {
			return nil, nil
		}
		return p, p.Remove(id, c.observe(p, all))
	})
	if err != nil {
		return err
	}
	for placed := c.node.placed.next(); c.node.placement.Load().Node(id) != nil; placed = c.node.placed.next() {
		select {
		case <-placed:
		case <-ctx.Done():
			return fmt.Errorf("%w: the shards of node %q are still moving: %w", errs.ErrOutcomeUnknown, id, ctx.Err())
		case <-c.engine.Done():
			return c.engine.Err()
		}
	}
	return nil
}

func (c *controller) logWait(reason string) {
	if reason != c.waiting {
		c.waiting = reason
		c.node.log.Warn("the cluster cannot get more shards yet", "reason", reason)
	}
}

func (c *controller) logChanges(old, next *placement.Placement) {
	log := c.node.log
	if len(next.Shards) > len(old.Shards) {
		log.Info("the cluster has more shards", "shards", len(next.Shards), "replicas", next.Replicas)
	}
	for _, n := range next.Nodes {
		if old.Node(n.ID) == nil && old.Version > 0 {
			log.Info("a node joins", "member", n.ID, "addr", n.Addr)
		}
	}
	for _, n := range old.Nodes {
		if next.Node(n.ID) == nil {
			c.node.forgetNews(n.ID)
			log.Info("a node has left", "member", n.ID)
		}
	}
	for id, was := range old.Shards {
		switch is := next.Shards[id]; {
		case is.Joining == was.Joining && is.Leaving == was.Leaving:
		case is.Moving():
			log.Info("a shard moves", "shard", id, "from", is.Leaving, "to", is.Joining)
		default:
			log.Info("a shard has moved", "shard", id, "members", is.Members)
		}
	}
}
