package mq

import (
	"cmp"
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// PullConsumer reads whole queues of one topic, and commits offsets. The pull consumers of a group share
// the queues, which are dealt out again whenever one comes or goes; a queue's new owner goes on from its
// last commit. There are no leases, retries or dead letters.
//
// A consumer that has neither polled nor committed anything new for 5 minutes loses its queues to those that
// have, until it next polls or seeks. A poll that waits counts as polling.
//
// When the number of queues changes, later messages are held back until all that came before the change
// is committed, unless the group has [OrderNone].
type PullConsumer struct {
	backend backend.Backend
	id      backend.ConsumerID
	topic   string
}

// PullOptions configures a pull consumer.
type PullOptions struct {
	// Name is what traces and statistics call the consumer. By default it is numbered.
	Name string
}

// PollOptions configures one poll.
type PollOptions struct {
	// Max is the most messages to return; the default is 32. A poll also stops at 32 MiB.
	Max int
	// Wait is as in [ReceiveOptions].
	Wait time.Duration
}

// NewPullConsumer joins a consumer group, which it creates and subscribes if need be. It returns
// [ErrConflict] if the group reads the topic with push or simple consumers.
func (b *Broker) NewPullConsumer(ctx context.Context, group string, sub Subscription, opts *PullOptions) (*PullConsumer, error) {
	id, err := b.backend.OpenConsumer(ctx, backend.ConsumerSpec{Group: group, Name: orZero(opts).Name, Kind: backend.Pull}, sub.plain())
	if err != nil {
		return nil, during("new pull consumer", err)
	}
	return &PullConsumer{b.backend, id, sub.Topic}, nil
}

// Poll returns the next messages of the consumer's queues, in the order in which they were stored, and waits
// if there are none. When the wait runs out it returns no messages and no error.
func (c *PullConsumer) Poll(ctx context.Context, opts *PollOptions) ([]*Record, error) {
	o := orZero(opts)
	records, err := c.backend.Poll(ctx, c.id, backend.ReceiveRequest{Max: cmp.Or(o.Max, 32), Wait: o.Wait})
	if err != nil {
		return nil, during("poll", err)
	}
	return convert(records, recordOf), nil
}

// Commit finishes the given messages, and all before them in their queues. It returns [ErrConflict], and
// commits nothing, if a message's queue has gone to another consumer or has been reset.
//
// Without any messages it commits nothing, and returns [ErrInvalid] if some that were polled are uncommitted.
func (c *PullConsumer) Commit(ctx context.Context, rs ...*Record) error {
	offsets := make([]backend.QueueOffset, len(rs))
	for i, r := range rs {
		if r == nil || r.Topic != c.topic {
			return during("commit", errs.Invalid("record %d is not from topic %q", i, c.topic))
		}
		offsets[i] = backend.QueueOffset{Queue: r.QueueID, Offset: r.Offset + 1}
	}
	return during("commit", c.backend.Commit(ctx, c.id, offsets))
}

// CommitPolled finishes all that has been polled from the queues that the consumer still has. It returns
// [ErrConflict] if the consumer has lost them all since it polled, by idling or with its connection.
func (c *PullConsumer) CommitPolled(ctx context.Context) error {
	return during("commit", c.backend.CommitPolled(ctx, c.id))
}

// Seek moves the consumer's queues to a position, or with [AtOffset] one of them, and commits that.
func (c *PullConsumer) Seek(ctx context.Context, to Position) error {
	return during("seek", c.backend.Seek(ctx, c.id, to.plain))
}

// Assignment returns the queues that the consumer has now, in order of ID.
func (c *PullConsumer) Assignment(ctx context.Context) ([]AssignedQueue, error) {
	queues, err := c.backend.Assignment(ctx, c.id)
	return queues, during("assignment", err)
}

// Close gives up the queues without committing, ends waiting polls, and makes later calls fail with
// [ErrClosed]. Repeating it is harmless.
func (c *PullConsumer) Close() error { return during("close consumer", c.backend.CloseConsumer(c.id)) }
