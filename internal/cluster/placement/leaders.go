package placement

import (
	"cmp"
	"slices"
)

// spreadLeaders gives each node as equal a number of shards to lead as their members allow, and changes no more than that takes.
func (pl planner) spreadLeaders() {
	led := map[string]int{}
	var open []int
	for n := range pl.Shards {
		s := &pl.Shards[n]
		s.Leader = cmp.Or(s.Founder, s.Leader)
		if s.Founder != "" || slices.Contains(pl.mayLead(s), s.Leader) {
			led[s.Leader]++
		} else {
			open = append(open, n)
		}
	}
	for _, n := range open {
		s := &pl.Shards[n]
		switch able := pl.mayLead(s); {
		case slices.Contains(able, pl.Reports[n].Leader):
			s.Leader = pl.Reports[n].Leader
		case len(able) > 0:
			s.Leader = slices.MinFunc(able, func(a, b string) int { return cmp.Compare(led[a], led[b]) })
		default:
			s.Leader = ""
		}
		led[s.Leader]++
	}
	for shifted := true; shifted; {
		shifted = slices.ContainsFunc(pl.Nodes, func(n Node) bool { return pl.shiftFrom(n.ID, led) })
	}
}

func (pl planner) mayLead(s *Shard) []string {
	return slices.DeleteFunc(slices.Clone(s.Members), func(id string) bool {
		return id == s.Joining || id == s.Leaving || pl.Down[id] || !pl.mayVote(id)
	})
}

// shiftFrom passes leaderships along the shortest chain of shards from a node to one that leads at least two fewer, if there is one.
// It passes only to nodes that are up, since a new leader of shard 0 takes a while to count a silent one as down.
func (pl planner) shiftFrom(start string, led map[string]int) bool {
	through := map[string]*Shard{start: nil} // the shard that each node would take over
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if led[id] <= led[start]-2 {
			led[id]++
			led[start]--
			for id != start {
				s := through[id]
				id, s.Leader = s.Leader, id
			}
			return true
		}
		for n := range pl.Shards {
			s := &pl.Shards[n]
			if s.Leader != id || s.Founder != "" {
				continue
			}
			for _, next := range pl.mayLead(s) {
				if _, seen := through[next]; !seen && pl.Up[next] {
					through[next] = s
					queue = append(queue, next)
				}
			}
		}
	}
	return false
}
