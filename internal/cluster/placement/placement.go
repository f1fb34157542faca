// Package placement says which nodes hold which shards, and plans the next change to that. It does no I/O.
//
// Invariants:
//   - A node stays among a shard's members until the shard's leader has reported its removal, and so may delete its copy
//     once it is not listed. Only a shard that has never had a leader changes members without that.
//   - One shard moves at a time, not counting those that are stuck without a leader.
package placement

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/storage"
)

// Placement is stored by shard 0, and copied to each node. Once others have it, it is changed only as a Clone.
type Placement struct {
	// Cluster tells this cluster from any other. Version rises with each change.
	Cluster uint64 `json:"Cluster"`
	Version uint64 `json:"Version"`
	// Replicas is how many voters each shard is to have.
	Replicas int `json:"Replicas"`
	// Nodes is sorted by ID.
	Nodes  []Node  `json:"Nodes"`
	Shards []Shard `json:"Shards"`
	// Removed has the last nodes that have left, so that a removal whose answer was lost can be asked for again.
	Removed []string `json:"Removed,omitempty"`
}

// Node is one of the cluster's. A non-voter has a copy of each shard, and is among the Members of none.
type Node struct {
	ID       string `json:"ID"`
	Addr     string `json:"Addr"`
	NonVoter bool   `json:"NonVoter,omitempty"`
	Leaving  bool   `json:"Leaving,omitempty"`
}

// Shard is where one lies.
type Shard struct {
	// Members is sorted, and has both ends of a move. Leaving may also be a node that only Raft still lists.
	Members []string `json:"Members"`
	Joining string   `json:"Joining,omitempty"`
	Leaving string   `json:"Leaving,omitempty"`
	// Leader is the member that should lead.
	Leader string `json:"Leader,omitempty"`
	// Founder is the member that begins the Raft group. It is empty once that has had a leader.
	Founder string `json:"Founder,omitempty"`
	// Group is the number of the Raft group. Replaced has those that must not serve again, since a recovery has made two of one.
	Group    uint64   `json:"Group,omitempty"`
	Replaced []uint64 `json:"Replaced,omitempty"`
}

// Decode reads what Encode has written.
func Decode(value []byte) (*Placement, error) {
	p := new(Placement)
	if err := json.Unmarshal(value, p); err != nil || !p.wellFormed() {
		return nil, fmt.Errorf("%w: the placement of the shards is malformed", storage.ErrCorrupt)
	}
	return p, nil
}

func (p *Placement) wellFormed() bool {
	unknown := func(id string) bool { return p.Node(id) == nil }
	homeless := func(s Shard) bool { return len(s.Members) == 0 || slices.ContainsFunc(s.Members, unknown) }
	return p.Cluster != 0 && p.Replicas > 0 && len(p.Shards) > 0 && len(p.Shards) <= backend.MaxShards && !slices.ContainsFunc(p.Shards, homeless)
}

// Encode returns the stored form.
func (p *Placement) Encode() []byte {
	value, _ := json.Marshal(p) // It has only numbers and strings.
	return value
}

// Clone returns a copy that shares nothing.
func (p *Placement) Clone() *Placement {
	clone := *p
	clone.Nodes, clone.Shards, clone.Removed = slices.Clone(p.Nodes), slices.Clone(p.Shards), slices.Clone(p.Removed)
	for i := range clone.Shards {
		clone.Shards[i].Members, clone.Shards[i].Replaced = slices.Clone(p.Shards[i].Members), slices.Clone(p.Shards[i].Replaced)
	}
	return &clone
}

// Node returns one, or nil.
func (p *Placement) Node(id string) *Node {
	if i := slices.IndexFunc(p.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return &p.Nodes[i]
	}
	return nil
}

// Add lists a node, or updates its address and its role. A non-voter that is to vote becomes a member of all shards, since it may
// have the only copy of one. It then leaves those that can do without it, as any member does.
func (p *Placement) Add(n Node) {
	if known := p.Node(n.ID); known != nil {
		for i := range p.Shards {
			if s := &p.Shards[i]; known.NonVoter && !n.NonVoter && !s.Has(n.ID) {
				s.add(n.ID)
			}
		}
		known.Addr, known.NonVoter = n.Addr, n.NonVoter
		return
	}
	p.Nodes = append(p.Nodes, n)
	slices.SortFunc(p.Nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	p.Removed = without(p.Removed, n.ID)
}

// Holds reports whether a node is to have a copy of a shard.
func (p *Placement) Holds(id string, shard int) bool {
	n := p.Node(id)
	return n != nil && shard < len(p.Shards) && (n.NonVoter || p.Shards[shard].Has(id))
}

// Admits reports whether a node is to be in a shard's Raft group.
func (p *Placement) Admits(id string, shard int) bool {
	if !p.Holds(id, shard) {
		return false
	}
	s := &p.Shards[shard]
	return s.Leaving != id && (s.Has(id) || !p.Node(id).Leaving)
}

// Held returns the shards of which a node is to have a copy.
func (p *Placement) Held(id string) (shards []int) {
	for n := range p.Shards {
		if p.Holds(id, n) {
			shards = append(shards, n)
		}
	}
	return shards
}

// Has reports whether a node is among the members.
func (s *Shard) Has(id string) bool { return slices.Contains(s.Members, id) }

// Moving reports whether a move is under way.
func (s *Shard) Moving() bool { return s.Joining != "" || s.Leaving != "" }

func (s *Shard) add(id string) {
	s.Members = append(s.Members, id)
	slices.Sort(s.Members)
}

func without(ids []string, id string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(other string) bool { return other == id })
}
