package suite_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func (r *rig) cancel(id mq.MessageID) {
	r.t.Helper()
	require.NoError(r.t, r.Cancel(r.t.Context(), topic, id))
}

// stateIn returns a message's state in one group.
func (r *rig) stateIn(group string, id mq.MessageID) mq.MessageState {
	r.t.Helper()
	statuses, err := r.Status(r.t.Context(), topic, id)
	require.NoError(r.t, err)
	for _, s := range statuses {
		if s.ConsumerGroup == group {
			return s.State
		}
	}
	return 0
}

func TestCancelFromEveryState(t *testing.T) {
	victim := msg("A:victim")
	victim.DedupKey = "K"
	send := func(r *rig) mq.MessageID { return r.sendMessages(victim)[0].ID }
	failing := func(cause error) func(*rig, simple) mq.MessageID {
		return func(r *rig, c simple) mq.MessageID {
			id := send(r)
			c.nack(c.next(), cause)
			return id
		}
	}
	states := map[string]func(*rig, simple) mq.MessageID{
		"delayed": func(r *rig, _ simple) mq.MessageID {
			later := victim
			later.Delay = time.Minute
			return r.sendMessages(later)[0].ID
		},
		"ready": func(r *rig, _ simple) mq.MessageID {
			r.send(series("other%d", 300)...)
			return send(r)
		},
		"parked": func(r *rig, c simple) mq.MessageID {
			r.send(series("A:other%d", 100)...)
			id := send(r)
			c.nack(c.next(), mq.Postpone(time.Minute))
			require.Empty(r.t, c.ready())
			return id
		},
		"leased": func(r *rig, c simple) mq.MessageID {
			send(r)
			return c.next().ID
		},
		"retrying": failing(errBoom),
		"held":     failing(mq.DeadLetter(errBoom)),
		"redriven": func(r *rig, c simple) mq.MessageID {
			r.declareGroup(mq.ConsumerGroupConfig{Order: mq.OrderNone})
			id := failing(mq.DeadLetter(errBoom))(r, c)
			require.Equal(r.t, 1, r.redriven())
			return id
		},
	}
	suiteEach(t, states, func(t *testing.T, r *rig, reach func(*rig, simple) mq.MessageID) {
		r.declareTopic(mq.TopicConfig{Trace: true})
		r.declareGroup(mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup})
		id := reach(r, r.simple())
		r.send("A:next")
		waiting := r.await(group, id)
		held := !waiting.waiting() // Await takes that for a dead letter.
		r.cancel(id)
		require.Equal(t, held, waiting.result().State != mq.StateCancelled)
		r.crash()

		r.cancel(id)
		require.EqualValues(t, 1, r.topicCounts().Cancelled)
		require.Equal(t, mq.StateCancelled, r.stateIn(group, id))
		require.Equal(t, mq.StateCancelled, r.await(group, id).result().State)
		require.Equal(t, victim.Group, must(r.FindByID(t.Context(), topic, id)).Group)
		events := must(r.Trace(t.Context(), topic, id))
		require.Equal(t, []mq.TraceKind{mq.TraceStored, mq.TraceCancelled}, []mq.TraceKind{events[0].Kind, events[len(events)-1].Kind})
		require.Zero(t, r.redriven())
		require.False(t, r.isDuplicate("K"))

		pass(time.Hour)
		c := r.simple()
		got := bodies(c.drain())
		require.Contains(t, got, "A:next")
		require.Zero(t, r.backlog())
		r.resetTo(mq.Earliest())
		require.NotContains(t, append(append(got, bodies(c.drain())...), bodies(r.stored(topic))...), "A:victim")
		require.Equal(t, mq.StateCancelled, r.stateIn(group, id))

		pass(100 * time.Hour)
		require.Zero(t, r.topicCounts().Messages, "retention removes what is kept of it")
	})
}

func TestCancelMakesRoomInAFullTopic(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{MaxBytes: 1000})
		r.simple()
		large := strings.Repeat("a", 600)
		id := r.send("unfinished", large)[1].ID
		require.ErrorIs(t, r.offer(msg(large)), mq.ErrFull)
		r.cancel(id)
		interrupt()
		require.NoError(t, r.offer(msg(large)))
		require.EqualValues(t, 3, r.topicCounts().Stored)
	})
}

func TestCancelLeavesFinishedGroupsAsTheyAre(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		acking, failing := r.simpleIn("acking", everything), r.simpleIn("failing", everything)
		r.simpleIn("filtering", mq.Subscription{Topic: topic, Filter: mq.Tags("other")})
		r.simple()
		id := r.send("a")[0].ID
		d := acking.next()
		d.SetResult([]byte("paid"))
		acking.ack(d)
		failing.nack(failing.next(), mq.DeadLetter(errBoom))
		r.cancel(id)
		interrupt()

		r.simpleIn("later", everything)
		for name, want := range map[string]mq.Result{
			"acking": {State: mq.StateCommitted, Body: []byte("paid")}, "failing": {State: mq.StateDeadLettered, Reason: "boom"},
			"filtering": {State: mq.StateFiltered}, group: {State: mq.StateCancelled}, "later": {State: mq.StateCancelled},
		} {
			require.Equal(t, want, r.await(name, id).result(), name)
			require.Equal(t, want.State, r.stateIn(name, id), name)
		}

		require.Equal(t, 1, must(r.Redrive(t.Context(), "failing", nil)))
		require.Equal(t, mq.StateReady, r.stateIn("failing", id))
		r.cancel(id)
		require.Equal(t, mq.StateCancelled, r.stateIn("failing", id))
		require.Equal(t, "paid", string(r.await("acking", id).result().Body))
	})
}

func TestCancelRefuses(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx, c := t.Context(), r.simple()
		sent := r.send("finished", "purged")
		c.ack(c.next())
		r.purged(topic, sent[1].ID)
		tx := r.undecided(msg("half"))
		require.ErrorIs(t, r.Cancel(ctx, topic, sent[0].ID), mq.ErrConflict)
		require.ErrorIs(t, r.Cancel(ctx, topic, sent[1].ID), mq.ErrNotFound)
		require.ErrorIs(t, r.Cancel(ctx, "other", sent[0].ID), mq.ErrNotFound)
		require.ErrorIs(t, r.Cancel(ctx, topic, "no ID"), mq.ErrInvalid)
		require.ErrorIs(t, r.Cancel(ctx, mq.DeadLetterTopic(group), sent[0].ID), mq.ErrInvalid)
		err := r.Cancel(ctx, topic, tx.MessageIDs()[0])
		require.ErrorIs(t, err, mq.ErrConflict)
		require.ErrorContains(t, err, "roll its transaction back")
		require.Equal(t, mq.StateCommitted, r.stateIn(group, sent[0].ID))
		require.Zero(t, r.topicCounts().Cancelled)
	})
}

func TestCancelEndsAHandlersContextAndItsGroupWaitsForIt(t *testing.T) {
	cases := map[string]mq.PushOptions{"no free slot": {Concurrency: 1}, "free slots": {}, "broadcast": {Broadcast: true}}
	suiteEach(t, cases, func(t *testing.T, r *rig, opts mq.PushOptions) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		causes, release := make(chan error, 3), make(chan struct{})
		p := r.push(opts, func(ctx context.Context, d *mq.Delivery) error {
			if string(d.Body) != "A:1" {
				causes <- context.Cause(ctx)
				return nil
			}
			<-release // Nobody calls Done, so the context would serve the next handler.
			causes <- context.Cause(ctx)
			d.SendOnAck(msg("follow-up"))
			d.SetResult([]byte("too late"))
			return nil
		})
		id := r.send("A:1", "A:2")[0].ID
		require.Equal(t, []string{"A:1#1"}, p.calls())
		r.cancel(id)
		require.Equal(t, []string{"A:1#1"}, p.calls())
		close(release)
		require.ErrorIs(t, <-causes, mq.ErrCancelled)
		require.NoError(t, <-causes)
		require.Equal(t, []string{"A:1#1", "A:2#1"}, p.calls())
		require.Equal(t, mq.Result{State: mq.StateCancelled}, r.await(group, id).result())
	})
}

func TestCancelledHandlersSpendNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		p := r.push(mq.PushOptions{Concurrency: 3}, working(time.Minute))
		sent := r.send(series("m%d", 10)...)
		for _, s := range sent[:9] {
			r.cancel(s.ID)
		}
		require.Contains(t, p.calls(), "m9#1")
		require.Equal(t, mq.Backlog{InFlight: 1}, r.backlog())
		pass(time.Minute)
		counts := r.groupCounts()
		require.Equal(t, []int64{1, 0, 0}, []int64{counts.Acked, counts.Retried, counts.DeadLettered})
	})
}

func TestCancelMakesAReceiptStale(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		r.send("A:1", "A:2")
		d := c.next()
		r.cancel(d.ID)
		d.SendOnAck(msg("follow-up"))
		d.SetResult([]byte("too late"))
		require.ErrorIs(t, c.Ack(t.Context(), d), mq.ErrStaleReceipt)
		require.Equal(t, []string{"A:2"}, bodies(c.drain()))
	})
}

func TestCancelBeforeAnySubscriberAndForPullConsumers(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		sent := r.send("a", "b", "c", "d")
		r.cancel(sent[0].ID)
		c := r.puller(everything)
		polled := c.poll(1)
		r.cancel(sent[1].ID)
		r.cancel(sent[2].ID)
		c.commit(polled...)
		require.Equal(t, []string{"d"}, c.rest())
		c.commitPolled()
		require.Zero(t, r.backlog())
		require.Equal(t, []mq.MessageState{mq.StateCancelled, mq.StateCancelled, mq.StateCancelled, mq.StateCommitted}, r.states(sent...))
	})
}

func TestCancelAndAwaitFollowARocketMQClientsRetries(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx, ids := t.Context(), []string{strings.Repeat("A", 32), strings.Repeat("B", 32)}
		c := r.reader("one", backend.Filter{})
		r.sendAsClient(fromClient(ids[0], "cancelled"), fromClient(ids[1], "retried"))
		cancelled, retried := r.awaitIn("old", "legacy", mq.MessageID(ids[0])), r.awaitIn("old", "legacy", mq.MessageID(ids[1]))
		for offset := range int64(2) {
			require.NoError(t, r.backend().SendBack(ctx, c.id, backend.SendBack{Topic: "legacy", QueueOffset: backend.QueueOffset{Offset: offset}}))
		}
		c.commit(2, false)
		require.True(t, cancelled.waiting())
		require.NoError(t, r.Cancel(ctx, "legacy", mq.MessageID(ids[0])))
		require.Equal(t, mq.StateCancelled, cancelled.result().State)

		pass(time.Hour)
		again, read := c.read("%RETRY%old", 0, 0)
		require.Equal(t, []string{"retried"}, again)
		require.True(t, retried.waiting())
		require.NoError(t, r.backend().SetOffset(ctx, c.id, "%RETRY%old", c.at("%RETRY%old", read.Next), false))
		synctest.Wait()
		require.Equal(t, mq.StateCommitted, retried.result().State)
	})
}

func TestCancelOneMessageOfABatch(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		sent := r.send("A:1", "A:2", "A:3", "b", "lingering")
		c := must(r.NewPushConsumer(t.Context(), group, everything, nil))
		batches, done := make(chan []string, 2), make(chan error)
		go func() {
			done <- c.RunBatch(t.Context(), func(ctx context.Context, ds []*mq.Delivery) error {
				batches <- tries(ds)
				if len(ds) == 4 {
					<-ctx.Done()
					return mq.DeadLetter(context.Cause(ctx))
				}
				for _, d := range ds {
					d.SetResult(d.Body)
				}
				return nil
			}, nil)
		}()
		synctest.Wait()
		r.cancel(sent[4].ID)
		require.Equal(t, []string{"A:1#1", "A:2#1", "A:3#1", "b#1"}, <-batches)
		r.cancel(sent[1].ID)
		require.ElementsMatch(t, []string{"A:1#1", "A:3#1", "b#1"}, <-batches)
		require.Equal(t, committed("A:3"), r.await(group, sent[2].ID).result())
		require.Equal(t, committed("b"), r.await(group, sent[3].ID).result())
		require.Empty(t, r.deadLetters())
		require.NoError(t, c.Close())
		require.NoError(t, <-done)
	})
}

func TestCancelAndAwaitOutlastAnOutage(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		causes := make(chan error, 1)
		p := r.push(mq.PushOptions{}, func(ctx context.Context, _ *mq.Delivery) error {
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return nil
		})
		id := r.send("A:1")[0].ID
		waiting := r.await(group, id)
		r.fail(syscall.ENOSPC)
		require.ErrorIs(t, r.Cancel(t.Context(), topic, id), mq.ErrOutcomeUnknown)
		r.repair()
		require.True(t, waiting.waiting())
		require.Empty(t, causes, "a cancellation that was not stored stops no handler")

		r.cancel(id)
		require.Equal(t, mq.StateCancelled, waiting.result().State)
		require.ErrorIs(t, <-causes, mq.ErrCancelled)
		require.NoError(t, p.stop())
	})
}

func TestALostResultIsFoundByVerifyAndForgottenByARepair(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := memstore.New()
		r := newRig(t, memorySite{store}, mq.Options{})
		p, sent := r.push(mq.PushOptions{}, echoing), r.send("no result", "no disposition", "whole")
		synctest.Wait()
		require.NoError(t, p.stop())
		const topicID, subscriptionID = 2, 3 // in the order of their making
		lose := func(table keys.Table, seq uint64) {
			var harm storage.Batch
			harm.Delete(keys.In(topicID, table).Two(seq, subscriptionID))
			require.NoError(t, store.Apply(&harm, storage.Synced))
		}
		lose(keys.Results, 0)
		require.ErrorContains(t, errorOf(r.Verify(t.Context())), "results of messages: found 2")
		lose(keys.Dispositions, 1)
		require.NoError(t, r.Close())

		editor := &audit.Editor{Store: store}
		require.Empty(t, topiclog.Repair(editor, topicID, nil))
		require.NoError(t, editor.Flush())
		r.open()
		require.Equal(t, mq.Result{State: mq.StateCommitted}, r.await(group, sent[0].ID).result())
		require.Equal(t, committed("whole"), r.await(group, sent[2].ID).result())
	})
}

func TestCancelRacesHandlersAndOneOfThemWins(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		var running [3]atomic.Int32 // by message group
		r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error {
			lane := &running[d.Group[0]-'0']
			assert.EqualValues(t, 1, lane.Add(1), "two handlers of a message group run at once")
			defer lane.Add(-1)
			runtime.Gosched()
			d.SetResult(d.Body)
			d.SendOnAck(mq.Message{Topic: "receipts", Body: d.Body})
			return nil
		})
		var callers sync.WaitGroup
		var acked atomic.Int64
		for caller := range 6 {
			callers.Go(func() {
				for _, body := range series(fmt.Sprint(caller%3, ":", caller, "-%d"), 20) {
					id := must(r.NewProducer(nil).Send(t.Context(), msg(body))).ID
					want := mq.Result{State: mq.StateCancelled}
					if err := r.Cancel(t.Context(), topic, id); err != nil {
						assert.ErrorIs(t, err, mq.ErrConflict)
						want = committed(body)
						acked.Add(1)
					}
					assert.Equal(t, want, must(r.Await(t.Context(), group, topic, id)))
				}
			})
		}
		callers.Wait()
		require.Equal(t, committed("0:last"), r.await(group, r.send("0:last")[0].ID).result())
		require.Len(t, r.stored("receipts"), int(acked.Load())+1)
		require.Zero(t, r.backlog())
	})
}
