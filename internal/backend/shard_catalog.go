package backend

import (
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// Layout tells those who keep copies of a shard's catalog when to look again. Only the equality of its counters means anything.
type Layout struct {
	// Shards is the size of the cluster. Only shard 0 knows it.
	Shards int
	// Routes changes with the definitions of topics, Names with their creation, and Groups with those of groups.
	Routes, Names, Groups uint64
}

// Definition is a shard's part of a topic, without its messages.
type Definition struct {
	Name string
	// Version is the home's, as in Topic.
	Version uint64
	Config  mqtype.TopicConfig
	Route   Route
	// Established counts the first shards of the route that are known to have their parts. Unconfirmed is set until all have
	// followed this version, and Retired while the topic is being deleted. Only the home knows these.
	Established          int
	Unconfirmed, Retired bool
	// Untouched is set while the topic grows from one shard that has never had a message of it.
	Untouched bool
	// Twins is set if a group with a DedupWindow subscribes.
	Twins bool
	// Subscriptions leaves out those of broadcast consumers.
	Subscriptions []SubscriptionDefinition
}

// Identity tells the topic from any other that has had its name.
func (d *Definition) Identity() uint32 { return uint32(d.Version >> 32) }

// SubscriptionDefinition is a subscription without its position.
type SubscriptionDefinition struct {
	Group                string
	Filters              []Filter // in force, oldest first
	Pull, Unread, Paused bool
}

// Load is what a shard carries.
type Load struct {
	Topics int
	Bytes  int64
	// Seeded is set once a new shard has the groups of shard 0.
	Seeded bool
}

// ShardsWanted asks for a number of shards, other than those that a topic has.
type ShardsWanted struct {
	Count int
	Has   []int
}

// SchedulePrefix keeps the names of schedules apart from those of topics, which cannot contain it.
const SchedulePrefix = "@"

// Holder is the shard that has a name: the home of a topic, or the place of a schedule.
type Holder struct {
	Shard int
	// Taken is false for a name that is free. Shard is then a suggestion, or NoShard.
	Taken bool
	// Serial changes with each claim.
	Serial uint64
}

// NameClaim gives a name to a shard, if it is free or held by From. With NoShard as To, it frees a name whose holder has the Serial.
type NameClaim struct {
	Name     string
	From, To int
	Serial   uint64
}

// Gate keeps a subscription on a topic's later shard from overtaking the same subscription on the earlier ones.
type Gate struct {
	Group, Topic, ResumeKey string
	// The rest does not cross a network. Serial changes whenever the gate closes again.
	Subscription keys.ID
	Serial       uint64
	Earlier      []int
}

// Blockers is what a gate has to hold back: All, or the messages of some Groups.
type Blockers struct {
	All    bool
	Groups []string
	// Final is set once the shard has nothing left from before the growth, for any subscription or key.
	Final bool
}

// KeyQuery asks about the dedup keys of messages.
type KeyQuery struct {
	Topic    string
	Messages []KeyedMessage
}

// KeyedMessage is what decides whether a message is a duplicate. Later is set if it is due in the future.
type KeyedMessage struct {
	Head  record.Payload
	Later bool
}

// HeldKeys has an entry for each message of a KeyQuery. Final is as in Blockers.
type HeldKeys struct {
	Keys  []HeldKey
	Final bool
}

// HeldKey is the message that has a key, if the new one is its Duplicate or Replaces it.
type HeldKey struct {
	Sent
	Replaces bool
}

// MovingSchedule is a schedule on its way from one shard to another.
type MovingSchedule struct {
	Name     string
	From, To int
	// Stored is its definition and progress, as the engine stores them.
	Stored []byte
}

// MisplacedSchedule is a schedule whose message this shard cannot store.
type MisplacedSchedule struct {
	Name, Topic string
	Head        record.Payload
	// Due is set if a tick waits.
	Due bool
}

// Chores is the work that a shard has to do with others.
type Chores struct {
	Version   uint64
	Decisions []Decision
	// Topics have their home here, and are unconfirmed, retired, or on fewer shards than they ask for.
	Topics    []string
	Gates     []Gate
	Schedules []MisplacedSchedule
}
