package backend

import (
	"slices"
	"strings"

	"github.com/dgryski/go-sip13"

	"github.com/pocketmq/mq/internal/format/record"
)

// MaxShards is the most shards of a cluster.
const MaxShards = 64

// NoShard stands where there is no shard, or where any will do.
const NoShard = -1

// Route says which shards carry a topic. Both lists only ever grow at their ends. It is also stored, as JSON.
type Route struct {
	// Shards starts with the topic's home, which has the last word on its configuration and its subscriptions.
	Shards []int `json:"Shards"`
	// Queues has the shard of each queue, by ID. It is empty while the home has them all.
	Queues []int `json:"Queues"`
}

// Home returns the first shard.
func (r Route) Home() int { return r.Shards[0] }

// Owner returns the shard that has to store a message, or NoShard if any of the route's may.
func (r Route) Owner(head record.Payload, queue int) int {
	if len(r.Shards) == 1 {
		return r.Home()
	}
	if KeepsQueue(head, queue) {
		return r.ShardOfQueue(queue)
	}
	if key := routingKey(head); key != nil {
		return r.Shards[JumpHash(Hash(key), len(r.Shards))]
	}
	return NoShard
}

// FormerOwners returns the shards that a message with a group or a dedup key would have gone to while the route was shorter.
func (r Route) FormerOwners(head record.Payload) (shards []int) {
	hash := Hash(routingKey(head))
	for n := JumpHash(hash, len(r.Shards)); n > 0; {
		n = JumpHash(hash, n)
		shards = append(shards, r.Shards[n])
	}
	return shards
}

// ShardOfQueue returns the home for a queue that does not exist.
func (r Route) ShardOfQueue(queue int) int {
	if queue < 0 || queue >= len(r.Queues) {
		return r.Home()
	}
	return r.Queues[queue]
}

// QueuesOf returns the IDs of a shard's queues, in order.
func (r Route) QueuesOf(shard int) (ids []int) {
	for id, owner := range r.Queues {
		if owner == shard {
			ids = append(ids, id)
		}
	}
	return ids
}

// WithQueues returns a route in which each shard has at least n queues.
func (r Route) WithQueues(n int) Route {
	for _, shard := range r.Shards {
		lacking := max(n-len(r.QueuesOf(shard)), 0)
		r.Queues = slices.Concat(r.Queues, slices.Repeat([]int{shard}, lacking))
	}
	return r
}

// KeepsQueue reports whether the queue that a sender has chosen counts. A RocketMQ 4 client routes its groups itself.
func KeepsQueue(head record.Payload, queue int) bool {
	return queue >= 0 && (!head.Has(record.Group) || head.Has(record.FromRocketMQ))
}

func routingKey(head record.Payload) []byte {
	if head.Has(record.Group) {
		return head.Field(record.Group)
	}
	return head.Field(record.DedupKey)
}

// Hash routes message groups to their shards and queues. It can never change.
func Hash(key []byte) uint64 { return sip13.Sum64(0x0706050403020100, 0x0f0e0d0c0b0a0908, key) }

// JumpHash picks one of n buckets, by Lamping and Veach's method: when n rises, a hash stays where it is or goes to a new
// bucket. So shards that a topic has had never gain message groups. It can never change.
func JumpHash(hash uint64, n int) (bucket int) {
	for next := uint64(0); next < uint64(n); {
		bucket = int(next)
		hash = hash*2862933555777941757 + 1
		next = (next + 1) << 31 / (hash>>33 + 1)
	}
	return bucket
}

// IsEverywhere reports whether a topic is a group's own, for dead letters or retries. Each shard keeps those of its messages, in
// the queue whose ID is its number.
func IsEverywhere(topic string) bool {
	return strings.HasPrefix(topic, DeadLetterPrefix) || strings.HasPrefix(topic, RetryPrefix)
}
