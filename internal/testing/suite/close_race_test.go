package suite_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

// using calls use with a handle that was just made, and closes it.
func using[Handle interface{ Close() error }](open func() (Handle, error), use func(Handle) error) func() error {
	return func() error {
		h, err := open()
		if err != nil {
			return err
		}
		return errors.Join(use(h), h.Close())
	}
}

// everyCall returns a way to make each call of each handle, again and again. They all work on one topic, except
// that what is deleted is a spare.
func (r *rig) everyCall() map[string]func() error {
	ctx, b, backups := r.t.Context(), r.Broker, r.t.TempDir()
	r.declareTopic(mq.TopicConfig{Trace: true})
	id := r.send("first")[0].ID
	p, c, spare := r.txProducer(answering(mq.TxUnknown)), r.simple(), mq.Subscription{Topic: "spare"}
	newSimple := func() (*mq.SimpleConsumer, error) { return b.NewSimpleConsumer(ctx, "spare", spare, nil) }
	newPull := func() (*mq.PullConsumer, error) { return b.NewPullConsumer(ctx, "pulling", everything, nil) }
	newPush := func() (*mq.PushConsumer, error) { return b.NewPushConsumer(ctx, group, everything, nil) }
	pull, err := newPull()
	require.NoError(r.t, err)
	push, err := newPush()
	require.NoError(r.t, err)
	withDelivery := func(use func(*mq.Delivery) error) func() error {
		return func() error {
			ds, err := c.Receive(ctx, &mq.ReceiveOptions{Wait: -1})
			if len(ds) == 0 {
				return err
			}
			return use(ds[0])
		}
	}
	withTx := func(use func(*mq.Tx) error) func() error {
		return func() error {
			tx, err := p.Prepare(ctx, msg("T:half"))
			if err != nil {
				return err
			}
			return use(tx)
		}
	}
	withTimer := func(use func(mq.MessageID) error) func() error {
		return func() error {
			sent, err := p.Send(ctx, delayed("later", time.Hour))
			if err != nil {
				return err
			}
			return use(sent.ID)
		}
	}
	var backedUp atomic.Int64
	calls := map[string]func() error{
		"Broker.Await": withTimer(func(id mq.MessageID) error {
			if err := b.Cancel(ctx, topic, id); err != nil {
				return err
			}
			return errorOf(b.Await(ctx, group, topic, id))
		}),
		"Broker.Cancel":               withTimer(func(id mq.MessageID) error { return b.Cancel(ctx, topic, id) }),
		"Broker.Backlog":              func() error { return errorOf(b.Backlog(ctx, group, topic)) },
		"Broker.Backup":               func() error { return b.Backup(ctx, filepath.Join(backups, fmt.Sprint(backedUp.Add(1)))) },
		"Broker.BlockedGroups":        func() error { return firstError(b.BlockedGroups(ctx, group, topic)) },
		"Broker.Browse":               func() error { return firstError(b.Browse(ctx, topic, nil)) },
		"Broker.ConsumerGroup":        func() error { return errorOf(b.ConsumerGroup(ctx, group)) },
		"Broker.ConsumerGroups":       func() error { return errorOf(b.ConsumerGroups(ctx)) },
		"Broker.DeclareConsumerGroup": func() error { return errorOf(b.DeclareConsumerGroup(ctx, "spare", nil)) },
		"Broker.DeclareTopic":         func() error { return errorOf(b.DeclareTopic(ctx, "spare", nil)) },
		"Broker.DeleteConsumerGroup":  func() error { return b.DeleteConsumerGroup(ctx, "spare") },
		"Broker.DeleteTopic":          func() error { return b.DeleteTopic(ctx, "spare") },
		"Broker.DeclareSchedule":      func() error { return errorOf(b.DeclareSchedule(ctx, "spare", every("1s"))) },
		"Broker.DeleteSchedule":       func() error { return b.DeleteSchedule(ctx, "spare") },
		"Broker.RunSchedule":          func() error { return errorOf(b.RunSchedule(ctx, "spare")) },
		"Broker.ScheduleStats":        func() error { return errorOf(b.ScheduleStats(ctx)) },
		"Broker.Schedules":            func() error { return errorOf(b.Schedules(ctx)) },
		"Broker.Done":                 func() error { <-b.Done(); return b.Err() },
		"Broker.Err":                  b.Err,
		"Broker.FindByID":             func() error { return errorOf(b.FindByID(ctx, topic, id)) },
		"Broker.FindByKey":            func() error { return firstError(b.FindByKey(ctx, topic, "k")) },
		"Broker.NewProducer":          func() error { return cmp.Or(r.txProducer(answering(mq.TxCommit)).Close(), b.Err()) },
		"Broker.NewPullConsumer":      using(newPull, func(*mq.PullConsumer) error { return nil }),
		"Broker.NewPushConsumer":      using(newPush, func(*mq.PushConsumer) error { return nil }),
		"Broker.NewSimpleConsumer":    using(newSimple, func(*mq.SimpleConsumer) error { return nil }),
		"Broker.BacklogByTenant":      func() error { return errorOf(b.BacklogByTenant(ctx, group, topic)) },
		"Broker.GroupBacklog":         func() error { return errorOf(b.GroupBacklog(ctx, group, topic, "A")) },
		"Broker.Now":                  func() error { b.Now(); return b.Err() },
		"Broker.Pause":                func() error { return b.Pause(ctx, "pulling", topic) },
		"Broker.PendingTxs":           func() error { return firstError(b.PendingTxs(ctx)) },
		"Broker.Purge":                func() error { return errorOf(b.Purge(ctx, topic, &mq.PurgeOptions{Filter: mq.Tags("stale")})) },
		"Broker.Redrive":              func() error { return errorOf(b.Redrive(ctx, group, nil)) },
		"Broker.ResetOffset":          func() error { return b.ResetOffset(ctx, group, topic, mq.AtOffset(0, 0)) },
		"Broker.ResolveTx":            withTx(func(tx *mq.Tx) error { return b.ResolveTx(ctx, tx.ID(), mq.TxCommit) }),
		"Broker.Resume":               func() error { return b.Resume(ctx, "pulling", topic) },
		"Broker.Stats":                func() error { return errorOf(b.Stats(ctx)) },
		"Broker.Status":               func() error { return errorOf(b.Status(ctx, topic, id)) },
		"Broker.Subscribe":            func() error { return b.Subscribe(ctx, "spare", mq.Subscription{Topic: "spare"}) },
		"Broker.Topic":                func() error { return errorOf(b.Topic(ctx, topic)) },
		"Broker.Topics":               func() error { return errorOf(b.Topics(ctx)) },
		"Broker.Trace":                func() error { return errorOf(b.Trace(ctx, topic, id)) },
		"Broker.Unsubscribe":          func() error { return b.Unsubscribe(ctx, "spare", "spare") },
		"Broker.UpdateConsumerGroup": func() error {
			return errorOf(b.UpdateConsumerGroup(ctx, group, func(c *mq.ConsumerGroupConfig) { c.MaxAttempts = c.MaxAttempts%5 + 1 }))
		},
		"Broker.UpdateTopic": func() error {
			return errorOf(b.UpdateTopic(ctx, topic, func(c *mq.TopicConfig) { c.Queues = c.Queues%5 + 1 }))
		},
		"Broker.Verify": func() error { return errorOf(b.Verify(ctx)) },

		"Producer.Recall":     withTimer(func(id mq.MessageID) error { return p.Recall(ctx, topic, id) }),
		"Producer.Reschedule": withTimer(func(id mq.MessageID) error { return p.Reschedule(ctx, topic, id, time.Now()) }),
		"Producer.Send":       func() error { return errorOf(p.Send(ctx, mq.Message{Topic: topic, Tag: "stale", Keys: []string{"k"}})) },
		"Producer.SendBatch": func() error {
			return errorOf(p.SendBatch(ctx, []mq.Message{msg("A:1"), deduped("once", "K"), {Topic: "spare"}}))
		},
		"Producer.SendTx": func() error { return errorOf(p.SendTx(ctx, answering(mq.TxCommit), msg("T:local"))) },
		"Tx.Commit":       withTx(func(tx *mq.Tx) error { return tx.Commit(ctx) }),
		"Tx.MessageIDs":   withTx(func(tx *mq.Tx) error { return errorOf(b.Status(ctx, topic, tx.MessageIDs()[0])) }),
		"Tx.Rollback":     withTx(func(tx *mq.Tx) error { return tx.Rollback(ctx) }),

		"Delivery.SendOnAck":             withDelivery(func(d *mq.Delivery) error { d.SendOnAck(msg("B:1")); return c.Ack(ctx, d) }),
		"Delivery.SetResult":             withDelivery(func(d *mq.Delivery) error { d.SetResult([]byte("done")); return c.Ack(ctx, d) }),
		"SimpleConsumer.Ack":             withDelivery(func(d *mq.Delivery) error { return c.Ack(ctx, d) }),
		"SimpleConsumer.ChangeInvisible": withDelivery(func(d *mq.Delivery) error { return c.ChangeInvisible(ctx, d, 0) }),
		"SimpleConsumer.Nack":            withDelivery(func(d *mq.Delivery) error { return c.Nack(ctx, d, mq.DeadLetter(errBoom)) }),
		"SimpleConsumer.NackBatch":       withDelivery(func(d *mq.Delivery) error { return c.NackBatch(ctx, []*mq.Delivery{d}, mq.DeadLetter(errBoom)) }),
		"SimpleConsumer.Receive":         func() error { return errorOf(c.Receive(ctx, nil)) },
		"SimpleConsumer.Subscribe":       func() error { return c.Subscribe(ctx, everything) },
		"PushConsumer.RunBatch": func() error {
			return push.RunBatch(ctx, func(context.Context, []*mq.Delivery) error { return nil }, nil)
		},
		"PushConsumer.Run":        func() error { return push.Run(ctx, failing("A:1#1")) },
		"PushConsumer.Subscribe":  func() error { return push.Subscribe(ctx, everything) },
		"PullConsumer.Assignment": func() error { return errorOf(pull.Assignment(ctx)) },
		"PullConsumer.Commit": func() error {
			rs, _ := pull.Poll(ctx, &mq.PollOptions{Wait: -1})
			if len(rs) == 0 {
				return pull.CommitPolled(ctx) // An empty Commit is refused while another goroutine's poll is uncommitted.
			}
			return pull.Commit(ctx, rs...)
		},
		"PullConsumer.CommitPolled": func() error { return pull.CommitPolled(ctx) },
		"PullConsumer.Poll":         func() error { return errorOf(pull.Poll(ctx, nil)) },
		"PullConsumer.Seek":         func() error { return pull.Seek(ctx, mq.Earliest()) },
	}
	for name, madeBy := range map[string]string{
		"Producer.Close": "Broker.NewProducer", "Producer.Prepare": "Tx.Commit", "Tx.ID": "Broker.ResolveTx",
		"PullConsumer.Close": "Broker.NewPullConsumer", "PushConsumer.Close": "Broker.NewPushConsumer", "SimpleConsumer.Close": "Broker.NewSimpleConsumer",
	} {
		calls[name] = calls[madeBy]
	}
	return calls
}

// handleMethods names the methods of t, and of each type of package mq that its methods return a pointer to.
func handleMethods(t reflect.Type, names map[string]bool) {
	for t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Pointer || t.Elem().PkgPath() != reflect.TypeFor[mq.Broker]().PkgPath() {
		return
	}
	for m := range t.Methods() {
		if name := t.Elem().Name() + "." + m.Name; !names[name] {
			names[name] = true
			for result := range m.Type.Outs() {
				handleMethods(result, names)
			}
		}
	}
}

func TestCloseRacesEveryCall(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		methods := map[string]bool{}
		handleMethods(reflect.TypeFor[*mq.Broker](), methods)
		delete(methods, "Broker.Close")
		yield := runtime.Gosched
		if r.shards() > 1 { // A call that finds its topic moved pauses, and so needs time to pass.
			yield = func() { time.Sleep(time.Millisecond) }
		}
		for round := range sample.Size(4, 60) {
			calls := r.everyCall()
			require.ElementsMatch(t, slices.Collect(maps.Keys(methods)), slices.Collect(maps.Keys(calls)), "everyCall must know each method")
			var running sync.WaitGroup
			closeAfter, sends, closing := 1+round%4*5, 0, make(chan struct{})
			for name, call := range calls {
				running.Go(func() {
					for err := error(nil); !errors.Is(err, mq.ErrClosed); yield() {
						err = call()
						if name == "Producer.Send" {
							sends++
							if sends == closeAfter {
								close(closing)
							}
						}
						racing := []error{nil, mq.ErrClosed, mq.ErrNotFound, mq.ErrConflict, mq.ErrStaleReceipt}
						assert.True(t, slices.ContainsFunc(racing, func(kind error) bool { return errors.Is(err, kind) }), "%s: %v", name, err)
						if r.shards() == 1 { // Otherwise a send may follow its topic for so long that closing cuts it short.
							assert.NotErrorIs(t, err, mq.ErrOutcomeUnknown, name)
						}
					}
				})
			}
			for range 2 {
				running.Go(func() {
					select {
					case <-closing:
					case <-r.Done():
					}
					assert.NoError(t, r.Close())
				})
			}
			running.Wait()
			require.ErrorIs(t, r.Err(), mq.ErrClosed)
			r.open()
			require.NoError(t, errorOf(r.Verify(context.Background())))
			require.NoError(t, r.DeleteTopic(t.Context(), topic))
		}
	})
}
