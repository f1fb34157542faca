package jobs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"time"

	"github.com/pocketmq/mq"
)

// Options configures one job.
type Options struct {
	// Delay or DeliverAt keeps the job from running until then.
	Delay     time.Duration
	DeliverAt time.Time
	// Priority is from 0 to 9, and a higher one goes first among the jobs of its queue.
	Priority int
	// Tenant says whose job this is. Within a priority, tenants take turns.
	Tenant string
	// OrderKey makes the job wait until the earlier ones of its queue with that key are finished, whatever their kind.
	OrderKey string
	// UniqueKey enqueues nothing while a job of the kind and tenant with that key is unfinished, and gives that job's ID instead.
	UniqueKey string
	// DebounceKey makes the job take the place of the job of the kind and tenant with that key, if that is still delayed. It
	// needs Delay or DeliverAt.
	DebounceKey string
}

// Enqueue stores a job, and returns its ID once that is confirmed. No worker has to be running, or ever to have run.
//
// A running job holds its UniqueKey, so enqueuing that key with the job's context is an [mq.ErrConflict]. Give its successor
// to the job's SendOnAck instead; see [Kind.Message].
func (k Kind[T]) Enqueue(ctx context.Context, c *Client, args T, opts *Options) (mq.MessageID, error) {
	m, err := k.prepare(ctx, c, args, opts)
	if err != nil {
		return "", k.during("enqueue", err)
	}
	sent, err := c.producer.Send(ctx, m)
	if err == nil && sent.Duplicate && ctx.Value(runningKey{}) == sent.ID {
		return "", k.during("enqueue", fmt.Errorf("%w: the running job holds that UniqueKey itself; enqueue its successor with SendOnAck", mq.ErrConflict))
	}
	return sent.ID, k.during("enqueue", err)
}

// Message returns the message that Enqueue would send. Use it to enqueue several jobs at once with
// [mq.Producer.SendBatch], a job's successor with [mq.Delivery.SendOnAck], or a job in a transaction.
func (k Kind[T]) Message(args T, opts *Options) (mq.Message, error) {
	m, err := k.message(args, opts)
	return m, k.during("encode", err)
}

// When has the ticks of a schedule. [mq.ScheduleConfig] explains its fields.
type When struct {
	Cron, Zone string
}

// Schedule enqueues a job at each tick, until [mq.Broker.DeleteSchedule] is called with the name. Call it at each start-up, in
// any number of processes. A job's DeliverAt is its tick. With a UniqueKey, a tick is skipped while the last job is unfinished.
// It is an [mq.ErrConflict] if the client has scheduled another kind under the name.
func (k Kind[T]) Schedule(ctx context.Context, c *Client, name string, when When, args T, opts *Options) error {
	m, err := k.prepare(ctx, c, args, opts)
	if other, ok := c.scheduled.Load(name); ok && other != k.Name {
		err = fmt.Errorf("%w: it is the schedule of the kind %q already", mq.ErrConflict, other)
	}
	if err == nil {
		_, err = c.broker.DeclareSchedule(ctx, name, mq.ScheduleConfig{Cron: when.Cron, Zone: when.Zone, Message: m})
	}
	if err != nil {
		return k.during(fmt.Sprintf("schedule %.127q for", name), err)
	}
	c.scheduled.Store(name, k.Name)
	return nil
}

// Cancel withdraws a job, and ends the context of its handler if that is running. See [mq.Broker.Cancel].
func (k Kind[T]) Cancel(ctx context.Context, c *Client, id mq.MessageID) error {
	return k.during("cancel", c.broker.Cancel(ctx, k.queue(), id))
}

// Await waits until a job is finished. A job that has failed or was cancelled is no error: the result's State is
// [mq.StateCommitted] only if it has succeeded. See [mq.Broker.Await].
func (k Kind[T]) Await(ctx context.Context, c *Client, id mq.MessageID) (mq.Result, error) {
	result, err := c.broker.Await(ctx, k.queue(), k.queue(), id)
	return result, k.during("await", err)
}

// prepare returns a job's message, once its queue is ready for it.
func (k Kind[T]) prepare(ctx context.Context, c *Client, args T, opts *Options) (mq.Message, error) {
	m, err := k.message(args, opts)
	if err != nil {
		return m, err
	}
	return m, c.declareOnce(ctx, m.Topic)
}

func (k Kind[T]) message(args T, opts *Options) (m mq.Message, err error) {
	if err := k.check(); err != nil {
		return m, err
	}
	o := cmp.Or(opts, &Options{})
	switch {
	case o.UniqueKey != "" && o.DebounceKey != "":
		return m, invalid("a job cannot have both a UniqueKey and a DebounceKey")
	case o.DebounceKey != "" && o.Delay <= 0 && o.DeliverAt.IsZero():
		return m, invalid("a DebounceKey needs a Delay or a DeliverAt, since only a delayed job is replaced")
	case o.UniqueKey != "":
		m.DedupKey, m.DedupMode = k.dedupKey("unique", o.Tenant, o.UniqueKey), mq.DedupUntilDone
	case o.DebounceKey != "":
		m.DedupKey, m.DedupMode = k.dedupKey("debounce", o.Tenant, o.DebounceKey), mq.DedupReplace
	}
	m.Topic, m.Tag = k.queue(), k.Name
	m.Delay, m.DeliverAt = o.Delay, o.DeliverAt
	m.Priority, m.Tenant, m.Group = o.Priority, o.Tenant, mq.MessageGroup(o.OrderKey)
	m.Body, err = encode(args)
	return m, err
}

// dedupKey keeps kinds, purposes and tenants apart. It is stored, so it can never change.
func (k Kind[T]) dedupKey(purpose, tenant, key string) string {
	const maxBytes = 255
	prefix, rest := k.Name+"|"+purpose+"|", url.PathEscape(tenant)+"|"+key
	if len(prefix)+len(rest) > maxBytes {
		return fmt.Sprintf("%s%x", prefix, sha256.Sum256([]byte(rest)))
	}
	return prefix + rest
}
