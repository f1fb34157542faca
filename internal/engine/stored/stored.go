// Package stored defines what a broker's store says of the broker, its topics, its consumer groups and its subscriptions.
//
// These definitions are small and rarely written, so they are JSON. The names of their fields are part of the format.
// Whatever Decode returns has been checked, so a damaged definition never reaches the engine.
package stored

import (
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// Broker is what is stored about the broker as a whole.
type Broker struct {
	LastID keys.ID `json:"LastID"`
	Opens  uint64  `json:"Opens"`
	Clean  bool    `json:"Clean"` // the last stop was a Close
	// Resorting is set until the timers have followed a correction of the clock.
	Resorting bool `json:"Resorting,omitempty"`
	clock.History

	// Shard is the number of this shard. Shards is that of all, which only shard 0 has, and only if there are several.
	Shard  int `json:"Shard,omitempty"`
	Shards int `json:"Shards,omitempty"`
	// Seeded is set once a shard has copied the groups of shard 0.
	Seeded bool `json:"Seeded,omitempty"`
	// Wrapped is set once LastID has gone through all of a shard's IDs, and has begun again.
	Wrapped bool `json:"Wrapped,omitempty"`
}

// Topic is the stored definition of a topic.
type Topic struct {
	ID      keys.ID            `json:"ID"`
	Name    string             `json:"Name"`
	Version uint32             `json:"Version"`
	Config  mqtype.TopicConfig `json:"Config"`
	Resizes []uint64           `json:"Resizes,omitempty"` // the sequence numbers at which the number of queues changed
	// Broadcast is set while only broadcast consumers have read the topic.
	Broadcast *BroadcastRange `json:"Broadcast,omitempty"`
	Cancelled int64           `json:"Cancelled,omitempty"` // messages, in all
	// Ungrouped is set from its creation until a message with a message group enters its log.
	Ungrouped bool `json:"Ungrouped,omitempty"`
	// Part is set once the topic has several shards.
	Part *Part `json:"Part,omitempty"`
}

// BroadcastRange is the sequence numbers that count as consumed in a topic which only broadcast consumers read. What
// was there before the first of them came still waits for a group, so a mere look at a topic loses nothing.
type BroadcastRange struct {
	From uint64 `json:"From"`
	// To is how far they had come when the last one left.
	To uint64 `json:"To"`
}

// Group is the stored definition of a consumer group.
type Group struct {
	ID      keys.ID                    `json:"ID"`
	Name    string                     `json:"Name"`
	Version uint32                     `json:"Version"`
	Config  mqtype.ConsumerGroupConfig `json:"Config"`
}

// Subscription is the stored definition of a subscription.
type Subscription struct {
	ID     keys.ID          `json:"ID"`
	Group  keys.ID          `json:"Group"`
	Topic  keys.ID          `json:"Topic"`
	Filter backend.Filter   `json:"Filter"`
	Start  backend.Position `json:"Start"`
	// Versions is set while there are several filters. Filter is then the newest in force.
	Versions []FilterVersion `json:"Versions,omitempty"`
	// Segments and Replay tell how the messages behind the subscription's position were passed.
	Segments []Segment `json:"Segments,omitempty"`
	Replay   Replay    `json:"Replay,omitzero"`
	// A broadcast subscription belongs to one consumer. Without a ResumeKey, it is stored only so that
	// it can be cleared away after a crash.
	Pull      bool   `json:"Pull,omitempty"`
	Broadcast bool   `json:"Broadcast,omitempty"`
	Paused    bool   `json:"Paused,omitempty"`
	ResumeKey string `json:"ResumeKey,omitempty"`
	// Unread is set until a first consumer has come, which decides Pull.
	Unread bool `json:"Unread,omitempty"`
	// Gated is set until the topic's earlier shards have finished what they had before it grew.
	Gated bool `json:"Gated,omitempty"`
	// Pushers counts the open push consumers, if the engine has a ReclaimTime.
	Pushers int `json:"Pushers,omitempty"`
	// Locks has, by queue, the name of the queue consumer that has locked it.
	Locks map[int]string `json:"Locks,omitempty"`
}

// FilterVersion is one of the filters of a deploy.
type FilterVersion struct {
	Source backend.Filter `json:"Filter"`
	// Unused is how long the subscription has had members, but none with this filter.
	Unused time.Duration `json:"Unused,omitempty"`
	// A filter that has Ended is remembered for a while, so that it is still the older one if it comes back. What it
	// matches Below a sequence number was sent for it.
	Ended bool   `json:"Ended,omitempty"`
	Below uint64 `json:"Below,omitempty"`
}

// Segment is the offsets that a subscription has passed in one way. It starts where the one before ends, and after the
// last comes the present way.
type Segment struct {
	End []int64 `json:"End"` // by queue
	// Filters were in force. There are none if the messages were skipped.
	Filters []backend.Filter `json:"Filters,omitempty"`
	Replay  Replay           `json:"Replay,omitzero"`
}

// Replay counts the times that a subscription has been moved, and says where its log ended at the last.
type Replay struct {
	Count  uint64 `json:"Count"`
	LogEnd uint64 `json:"LogEnd"`
}

// Filters returns the subscription's filters, oldest first.
func (d Subscription) Filters() []FilterVersion {
	if len(d.Versions) == 0 {
		return []FilterVersion{{Source: d.Filter}}
	}
	return d.Versions
}
