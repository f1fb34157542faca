package placement_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/cluster/placement"
	"github.com/pocketmq/mq/storage"
)

// observe returns a cluster that has done all that a placement asks for.
func observe(p *placement.Placement) placement.Observed {
	o := placement.Observed{Up: map[string]bool{}, Reports: map[int]placement.Report{}}
	for _, n := range p.Nodes {
		o.Up[n.ID] = true
	}
	for id, s := range p.Shards {
		members := slices.DeleteFunc(slices.Clone(s.Members), func(id string) bool { return id == s.Leaving })
		o.Reports[id] = placement.Report{Leader: members[0], Version: p.Version, Members: members, Ready: members}
	}
	return o
}

// settle advances until nothing changes, and returns how many moves that has taken.
func settle(t *testing.T, p *placement.Placement) (moves int) {
	for {
		before := p.Clone()
		p.Advance(observe(p))
		if string(before.Encode()) == string(p.Encode()) {
			return moves
		}
		p.Version++
		require.Equal(t, p, decode(t, p))
		moving := slices.DeleteFunc(slices.Clone(p.Shards), func(s placement.Shard) bool { return !s.Moving() })
		require.LessOrEqual(t, len(moving), 1)
		moves += len(moving)
		require.Less(t, moves, 1000)
	}
}

func decode(t *testing.T, p *placement.Placement) *placement.Placement {
	decoded, err := placement.Decode(p.Encode())
	require.NoError(t, err)
	if len(p.Removed) == 0 {
		decoded.Removed = p.Removed
	}
	return decoded
}

func gap(counts map[string]int) int {
	all := slices.Collect(maps.Values(counts))
	return slices.Max(all) - slices.Min(all)
}

func TestShardsAndLeadersEndUpEvenWithFewMoves(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		p := &placement.Placement{Cluster: 1, Version: 1, Replicas: 3 + 2*rng.IntN(2), Shards: []placement.Shard{{Members: []string{"first"}}}}
		p.Add(placement.Node{ID: "first"})
		for step := range 25 {
			needed := 0 // the moves that the change calls for, at most
			switch id := p.Nodes[rng.IntN(len(p.Nodes))].ID; {
			case rng.IntN(4) == 0:
				require.True(t, p.Raise(len(p.Shards)+rng.IntN(4), observe(p)))
			case rng.IntN(3) == 0 && len(p.Nodes) > 1:
				needed = 2 * len(p.Held(id))
				require.NoError(t, p.Remove(id, observe(p)))
			default:
				p.Add(placement.Node{ID: fmt.Sprint("node", step)})
				needed = len(p.Shards)*min(p.Replicas, len(p.Nodes))/len(p.Nodes) + 1
			}
			require.LessOrEqual(t, settle(t, p), needed, "seed %d", seed)

			held, led := map[string]int{}, map[string]int{}
			for _, n := range p.Nodes {
				require.False(t, n.Leaving, "seed %d", seed)
				held[n.ID], led[n.ID] = len(p.Held(n.ID)), 0
			}
			for _, s := range p.Shards {
				require.Len(t, s.Members, min(p.Replicas, len(p.Nodes)), "seed %d", seed)
				require.Contains(t, s.Members, s.Leader, "seed %d", seed)
				led[s.Leader]++
			}
			require.LessOrEqual(t, gap(held), 1, "seed %d: %v", seed, held)
			require.LessOrEqual(t, gap(led), 1, "seed %d: %v", seed, led)
		}
	}
}

func TestANodeStaysListedUntilItsLeaderHasReportedItsRemoval(t *testing.T) {
	p := &placement.Placement{Cluster: 1, Version: 7, Replicas: 3, Shards: []placement.Shard{{Members: []string{"a", "b", "c", "d"}, Joining: "d", Leaving: "a"}}}
	for _, id := range p.Shards[0].Members {
		p.Add(placement.Node{ID: id})
	}
	o := observe(p)
	early := o.Reports[0]
	early.Version--
	p.Advance(placement.Observed{Up: o.Up, Reports: map[int]placement.Report{0: early}})
	require.True(t, p.Holds("a", 0))
	p.Advance(o)
	require.False(t, p.Holds("a", 0))
}

func TestAMalformedPlacementIsRefused(t *testing.T) {
	for _, text := range []string{"", "{}", `{"Cluster":1,"Replicas":3,"Shards":[{"Members":["nobody"]}]}`} {
		_, err := placement.Decode([]byte(text))
		require.ErrorIs(t, err, storage.ErrCorrupt, text)
	}
}
