package stored

import (
	"errors"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// Part is what one of a topic's shards knows beyond its configuration.
type Part struct {
	backend.Route
	// HomeVersion is the version that it follows. The home has none.
	HomeVersion uint64 `json:"HomeVersion,omitempty"`
	// These are as in backend.Definition.
	Established int  `json:"Established,omitempty"`
	Unconfirmed bool `json:"Unconfirmed,omitempty"`
	Retired     bool `json:"Retired,omitempty"`
	// Earlier has the shards that carried the topic before this one, and may still have messages or keys from then.
	Earlier []int `json:"Earlier,omitempty"`
	// Cut is zero unless this shard may have messages or keys that now belong to a later one.
	Cut Cut `json:"Cut,omitzero"`
}

// Cut bounds what a shard has of the messages that now belong to others.
type Cut struct {
	// Seq lies above those in the log, and Serial above their transactions.
	Seq    uint64 `json:"Seq"`
	Serial uint64 `json:"Serial"`
	// Until is the steady time by which they have all entered the log, and their dedup windows have ended.
	Until int64 `json:"Until"`
}

func (p *Part) check() error {
	outside := func(shard int) bool { return !slices.Contains(p.Shards, shard) }
	if p != nil && (len(p.Shards) == 0 || slices.Min(p.Shards) < 0 || slices.Max(p.Shards) >= backend.MaxShards || slices.ContainsFunc(p.Queues, outside)) {
		return errors.New("its route is malformed")
	}
	return nil
}

// Name is shard 0's record of who holds a name.
type Name struct {
	Name   string `json:"Name"`
	Shard  int    `json:"Shard"`
	Serial uint64 `json:"Serial"`
}

func (d Name) Key() keys.Key { return keys.Names.Bytes([]byte(d.Name)) }

func (d Name) check() error {
	if d.Shard < 0 || d.Shard >= backend.MaxShards {
		return errors.New("its shard is out of range")
	}
	return nil
}

// Decision is a stored backend.Decision.
type Decision struct {
	ID       string `json:"ID"`
	Commit   bool   `json:"Commit,omitempty"`
	Shards   []int  `json:"Shards"`
	Replaced string `json:"Replaced,omitempty"`
	// Lane is that of the message whose ack it is, if any. Its next message waits until all shards have the verdict.
	Lane *backend.Lane `json:"Lane,omitempty"`
}

func (d Decision) Key() keys.Key { return keys.Decisions.Bytes([]byte(d.ID)) }

func (d Decision) check() error {
	if _, ok := record.ParseID(d.ID); !ok || len(d.Shards) == 0 || slices.Min(d.Shards) < 0 || slices.Max(d.Shards) >= backend.MaxShards {
		return errors.New("its ID or its shards are malformed")
	}
	return nil
}
