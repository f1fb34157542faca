package operator

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/input"
)

// Match is a message that a search has found.
type Match struct {
	*mq.Record
	// Tx is set if it is a half message.
	Tx mq.TxID
}

// ByID yields the message of a topic that has an ID, if text is one.
func ByID(ctx context.Context, b *mq.Broker, topic, text string) iter.Seq2[*mq.Record, error] {
	return func(yield func(*mq.Record, error) bool) {
		id, err := input.ID(text)
		if err != nil {
			return
		}
		if r, err := b.FindByID(ctx, topic, mq.MessageID(id)); !errors.Is(err, mq.ErrNotFound) {
			yield(r, err)
		}
	}
}

// Find yields a topic's message that has text as its ID, and then those that have it as a key. [FindHalf] has the half ones.
func Find(ctx context.Context, b *mq.Broker, topic, text string) iter.Seq2[Match, error] {
	return Mapped(Concat(ByID(ctx, b, topic, text), b.FindByKey(ctx, topic, text)), func(r *mq.Record) Match { return Match{Record: r} })
}

// FindHalf yields the half messages of all topics that have text as a key, as their ID or as their transaction's. Call it
// before [Find], so that no message is missed for being committed in between.
func FindHalf(ctx context.Context, b *mq.Broker, text string) iter.Seq2[Match, error] {
	id, _ := input.ID(text) // It is empty if text is none.
	return func(yield func(Match, error) bool) {
		for tx, err := range b.PendingTxs(ctx) {
			if err != nil {
				yield(Match{}, err)
				return
			}
			for _, r := range tx.Messages {
				found := slices.Contains(r.Keys, text) || strings.EqualFold(string(r.ID), id) || string(tx.ID) == id
				if found && !yield(Match{&r, tx.ID}, nil) {
					return
				}
			}
		}
	}
}

// FindTx returns a pending transaction, or [mq.ErrNotFound].
func FindTx(ctx context.Context, b *mq.Broker, id mq.TxID) (mq.PendingTx, error) {
	for tx, err := range b.PendingTxs(ctx) {
		if err != nil || tx.ID == id {
			return tx, err
		}
	}
	return mq.PendingTx{}, fmt.Errorf("pending transaction %.64q %w; it may have been committed or rolled back already", id, mq.ErrNotFound)
}
