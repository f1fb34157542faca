package backend

import (
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// Span is a batch, a transaction or the sends of an ack whose messages belong to several shards. The shard in its ID decides it,
// and each of the others has a branch.
type Span struct {
	ID record.ID
	// Spread has the shard of each message.
	Spread []int
}

// Branches returns the shards that have one, in order.
func (s *Span) Branches() []int {
	shards := slices.Compact(slices.Sorted(slices.Values(s.Spread)))
	return slices.DeleteFunc(shards, func(shard int) bool { return shard == s.ID.Shard() })
}

// Share returns those of the items, one for each message, that belong to a shard.
func Share[T any](items []T, spread []int, shard int) (share []T) {
	for i := range items {
		if spread[i] == shard {
			share = append(share, items[i])
		}
	}
	return share
}

// Scatter reverses Share. It does nothing with a share that is empty.
func Scatter[T any](items []T, spread []int, shard int, share []T) {
	for i := 0; i < len(items) && len(share) > 0; i++ {
		if spread[i] == shard {
			items[i], share = share[0], share[1:]
		}
	}
}

// BranchGroup is the TxGroup of all branches. No user's can have this name.
const BranchGroup = "@branch"

// Branch describes one shard's part of a span. It fails with errs.ErrWouldWait instead of waiting for room.
type Branch struct {
	ID record.ID
	// Plain is set unless the span is a user's transaction. Its messages then never show that they were half messages.
	Plain bool
}

// Verdict is the deciding shard's answer to a branch. A span without a State is Open while its messages are being prepared, and is
// otherwise a transaction that waits for its user.
type Verdict struct {
	State mqtype.TxState
	Open  bool
}

// Decision is a verdict that some shards have yet to apply.
type Decision struct {
	ID      record.ID
	Verdict mqtype.TxState
	Shards  []int
	// Replaced, if set, is the topic of a delayed message with the ID, which the shards are to recall instead.
	Replaced string
}

// ShardPause is how long a message waits, without spending an attempt, after its ack has failed for want of another shard.
const ShardPause = time.Second
