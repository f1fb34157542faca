package mq

import (
	"context"

	"github.com/pocketmq/mq/internal/snapshot"
)

// Verification counts what [Broker.Verify] has read.
type Verification struct {
	Topics, ConsumerGroups, Subscriptions, PendingTxs int
	// Messages, Delayed and Half are as in [TopicStats], over all topics. Unfinished counts the messages
	// that a subscription has reached and is not done with, once for each. Marks counts the remembered
	// dedup keys, acks, verdicts and remote sends, with the expired ones that have yet to be cleared away.
	Messages, Delayed, Half, Unfinished, Marks int64
	// Entries is the number of keys in the store, and Bytes their size with that of their values.
	Entries, Bytes int64
}

// Verify reads every byte of a snapshot of the broker, which goes on working meanwhile, and checks that all
// of it decodes and agrees: definitions, logs, offsets, timers, half messages and each subscription's
// progress. It returns [ErrCorrupt], naming the first flaw, and repairs nothing. A change within a body
// is found only by a store that keeps checksums, as the default one does. If a dialled broker has a format
// that this release does not know, Verify returns [ErrInvalid].
func (b *Broker) Verify(ctx context.Context) (Verification, error) {
	counts, err := snapshot.Verify(b.backend.Export(ctx))
	return Verification(counts), during("verify", err)
}
