package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/errs"
)

// maxRemoved is the length of Placement.Removed.
const maxRemoved = 16

// Observed is how the cluster fares.
type Observed struct {
	// Up has the nodes that answer and are well, and Down those that are unwell or have long been silent. A node may be in neither.
	Up, Down map[string]bool
	// Unfit has the nodes that have lately failed to take a shard.
	Unfit []string
	// Reports has the word of each shard's leader, and Rivals the other Raft groups that claim the shard. Stuck has the shards whose
	// Group has long had no leader.
	Reports map[int]Report
	Rivals  map[int][]uint64
	Stuck   map[int]bool
}

// Report is what a leader says of its Raft group.
type Report struct {
	Leader string
	Group  uint64
	// Version is that of the placement which it had then.
	Version uint64
	// Ready has those of the Members that vote, answer and have caught up.
	Members, Ready []string
}

// planner makes one step.
type planner struct {
	*Placement
	Observed
}

// report returns a shard's, if its leader knew of all changes so far.
func (pl planner) report(shard int) (Report, bool) {
	r, ok := pl.Reports[shard]
	return r, ok && r.Version == pl.Version
}

// mayVote reports whether a node is one that shards may stay on.
func (p *Placement) mayVote(id string) bool {
	n := p.Node(id)
	return n != nil && !n.NonVoter && !n.Leaving
}

// load counts the shards that a node votes in.
func (p *Placement) load(id string) (n int) {
	for i := range p.Shards {
		if p.Shards[i].Has(id) {
			n++
		}
	}
	return n
}

// candidates returns the nodes that a shard could move to, the least loaded first, and whether there are more that are not up.
func (pl planner) candidates(s *Shard) (up []string, more bool) {
	for _, n := range pl.Nodes {
		switch {
		case !pl.mayVote(n.ID) || s.Has(n.ID), slices.Contains(pl.Unfit, n.ID):
		case pl.Up[n.ID]:
			up = append(up, n.ID)
		default:
			more = true
		}
	}
	slices.SortStableFunc(up, func(a, b string) int { return cmp.Compare(pl.load(a), pl.load(b)) })
	return up, more
}

// Raise adds shards up to a number. It reports false, and adds none, if too few nodes are up for their replicas.
func (p *Placement) Raise(count int, o Observed) bool {
	pl, old := planner{p, o}, len(p.Shards)
	if up, more := pl.candidates(&Shard{}); count > old && (len(up) == 0 || more && len(up) < p.Replicas) {
		return false
	}
	for len(p.Shards) < count {
		up, _ := pl.candidates(&Shard{})
		p.Shards = append(p.Shards, Shard{Members: slices.Sorted(slices.Values(up[:min(len(up), p.Replicas)]))})
	}
	pl.spreadLeaders()
	for n := old; n < len(p.Shards); n++ {
		p.Shards[n].Founder = p.Shards[n].Leader
	}
	return true
}

// Remove marks a node as leaving, unless a shard could not do without it.
func (p *Placement) Remove(id string, o Observed) error {
	n := p.Node(id)
	if n == nil {
		return fmt.Errorf("member %.64q %w", id, errs.ErrNotFound)
	}
	for i := 0; i < len(p.Shards) && !n.Leaving; i++ {
		s := &p.Shards[i]
		up, _ := planner{p, o}.candidates(s)
		staying := slices.DeleteFunc(without(s.Members, id), func(other string) bool { return !p.mayVote(other) })
		well := slices.DeleteFunc(slices.Clone(staying), func(other string) bool { return !o.Up[other] })
		switch r, led := o.Reports[i]; {
		case !s.Has(id), r.Version > 0 && !slices.Contains(r.Members, id):
		case !led && s.Founder == "":
			return fmt.Errorf("%w: shard %d has no leader, and so cannot move", errs.ErrConflict, i)
		case len(up) == 0 && len(well) <= len(staying)/2:
			return fmt.Errorf("%w: without member %q, %d of the %d voters of shard %d would be reachable, which is no quorum", errs.ErrConflict, id, len(well), len(staying), i)
		}
	}
	n.Leaving = true
	return nil
}

// Advance takes in what has been achieved, and begins the next move if none is under way. It leaves the Version to the caller.
func (p *Placement) Advance(o Observed) {
	pl, busy := planner{p, o}, false
	for n := range p.Shards {
		s := &p.Shards[n]
		busy = busy || s.Moving() && !o.Stuck[n] // also if it ends now, since the next move needs new reports
		if r, led := o.Reports[n]; led {
			s.Founder = ""
			s.followGroup(r.Group, o.Rivals[n], o.Stuck[n])
		}
		if r, ok := pl.report(n); ok && slices.Equal(r.Members, []string{r.Leader}) && !s.Has(r.Leader) { // It has been recovered.
			s.add(r.Leader)
		} else if ok && s.Moving() {
			pl.followMove(s, r)
		} else if s.Founder != "" {
			pl.replaceFounders(s)
		}
	}
	for _, begin := range []func(*Shard, Report) bool{pl.dropStranger, pl.evacuate, pl.resize, pl.balance} {
		for n := 0; n < len(p.Shards) && !busy; n++ {
			r, ok := pl.report(n)
			busy = ok && !p.Shards[n].Moving() && begin(&p.Shards[n], r)
		}
	}
	pl.dropNodes()
	pl.spreadLeaders()
}

// followGroup leaves a shard one Raft group: the one that it has while that leads, and otherwise one that has been recovered.
func (s *Shard) followGroup(leading uint64, rivals []uint64, stuck bool) {
	switch {
	case s.Group == leading:
		s.Replaced = append(s.Replaced, rivals...)
	case s.Group == 0:
		s.Group = leading
	case stuck:
		s.Group, s.Replaced = leading, append(s.Replaced, s.Group)
	}
}

// followMove ends a move that is done, and takes one back whose target has failed.
func (pl planner) followMove(s *Shard, r Report) {
	arrived := s.Joining == "" || slices.Contains(r.Ready, s.Joining)
	failed := s.Joining != "" && (pl.Down[s.Joining] || !pl.mayVote(s.Joining) || slices.Contains(pl.Unfit, s.Joining))
	left := s.Leaving != "" && !slices.Contains(r.Members, s.Leaving)
	switch {
	case left && (arrived || failed), s.Leaving == "" && arrived:
		s.Members, s.Joining, s.Leaving = without(s.Members, s.Leaving), "", ""
	case failed:
		s.Joining, s.Leaving = "", s.Joining
	}
}

// replaceFounders takes leaving nodes out of a shard that waits for them to begin.
func (pl planner) replaceFounders(s *Shard) {
	for _, id := range slices.Clone(s.Members) {
		up, _ := pl.candidates(s)
		if pl.mayVote(id) || len(up) == 0 && len(s.Members) == 1 {
			continue
		}
		s.Members = without(s.Members, id)
		if len(up) > 0 {
			s.add(up[0])
		}
		if s.Founder == id {
			s.Founder = s.Members[0]
		}
	}
}

// dropStranger removes a member that a leader has admitted by an old placement.
func (pl planner) dropStranger(s *Shard, r Report) bool {
	for _, id := range r.Members {
		if n := pl.Node(id); !s.Has(id) && (n == nil || !n.NonVoter || n.Leaving) {
			s.Leaving = id
			return true
		}
	}
	return false
}

// evacuate moves a shard off a node that may no longer vote. It waits for a node that could take over, if there is one.
func (pl planner) evacuate(s *Shard, _ Report) bool {
	i := slices.IndexFunc(s.Members, func(id string) bool { return !pl.mayVote(id) })
	if i < 0 {
		return false
	}
	id := s.Members[i]
	switch up, more := pl.candidates(s); {
	case len(s.Members) > pl.Replicas:
	case len(up) > 0:
		s.join(up[0])
	case more || len(s.Members) == 1:
		return false
	}
	s.Leaving = id
	return true
}

func (s *Shard) join(id string) {
	s.add(id)
	s.Joining = id
}

// resize brings a shard one member nearer to Replicas.
func (pl planner) resize(s *Shard, r Report) bool {
	if up, _ := pl.candidates(s); len(s.Members) < pl.Replicas && len(up) > 0 {
		s.join(up[0])
		return true
	}
	if len(s.Members) <= pl.Replicas {
		return false
	}
	weight := func(id string) int { // Of equals, the leader stays.
		switch {
		case pl.Down[id]:
			return 1 << 30
		case id == r.Leader:
			return 2 * pl.load(id)
		}
		return 2*pl.load(id) + 1
	}
	id := slices.MaxFunc(s.Members, func(a, b string) int { return cmp.Compare(weight(a), weight(b)) })
	if ready := without(r.Ready, id); len(ready) < pl.Replicas {
		return false
	}
	s.Leaving = id
	return true
}

// balance moves a shard whose members are all ready from one of the fullest nodes to one with at least two shards fewer.
func (pl planner) balance(s *Shard, r Report) bool {
	up, _ := pl.candidates(s)
	if len(up) == 0 || slices.ContainsFunc(s.Members, func(id string) bool { return !slices.Contains(r.Ready, id) }) {
		return false
	}
	most := 0
	for _, n := range pl.Nodes {
		if pl.Up[n.ID] {
			most = max(most, pl.load(n.ID))
		}
	}
	from := slices.MaxFunc(s.Members, func(a, b string) int { return cmp.Compare(pl.load(a), pl.load(b)) })
	if pl.load(from) < most || pl.load(from) < pl.load(up[0])+2 {
		return false
	}
	s.join(up[0])
	s.Leaving = from
	return true
}

// dropNodes forgets the leaving nodes that no shard has any more.
func (pl planner) dropNodes() {
	pl.Nodes = slices.DeleteFunc(pl.Nodes, func(node Node) bool {
		if !node.Leaving {
			return false
		}
		for n := range pl.Shards {
			r, ok := pl.report(n)
			if pl.Shards[n].Has(node.ID) || slices.Contains(r.Members, node.ID) || !ok && !pl.Stuck[n] {
				return false
			}
		}
		pl.Removed = append(pl.Removed[max(0, len(pl.Removed)+1-maxRemoved):], node.ID)
		return true
	})
}
