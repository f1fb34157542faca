package suite_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// awaiter is an Await that runs in the background.
type awaiter struct {
	t    *testing.T
	done chan struct{}
	got  mq.Result
	err  error
}

func (r *rig) await(group string, id mq.MessageID) *awaiter { return r.awaitIn(group, topic, id) }

func (r *rig) awaitIn(group, topic string, id mq.MessageID) *awaiter {
	a := &awaiter{t: r.t, done: make(chan struct{})}
	go func() {
		defer close(a.done)
		a.got, a.err = r.Await(r.t.Context(), group, topic, id)
	}()
	synctest.Wait()
	return a
}

func (a *awaiter) waiting() bool {
	synctest.Wait()
	select {
	case <-a.done:
		return false
	default:
		return true
	}
}

// failure returns the error of an Await that must end without any time passing.
func (a *awaiter) failure() error {
	a.t.Helper()
	require.False(a.t, a.waiting(), "Await should have returned")
	return a.err
}

// result is failure for an Await that must succeed.
func (a *awaiter) result() mq.Result {
	a.t.Helper()
	require.NoError(a.t, a.failure())
	return a.got
}

// echoing is a handler whose result is the body.
func echoing(_ context.Context, d *mq.Delivery) error {
	d.SetResult(d.Body)
	return nil
}

func committed(result string) mq.Result {
	return mq.Result{State: mq.StateCommitted, Body: []byte(result)}
}

func TestAwaitReturnsAStoredResult(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		now, later := r.send("now")[0].ID, r.sendMessages(delayed("later", 2*time.Hour))[0].ID
		tx := r.undecided(msg("half"))
		first, second, third := r.await(group, now), r.await(group, later), r.await(group, tx.MessageIDs()[0])
		pass(time.Hour)
		require.True(t, first.waiting(), "the group's first consumer may yet start")
		p := r.push(mq.PushOptions{}, echoing)
		require.Equal(t, committed("now"), first.result())
		require.True(t, second.waiting() && third.waiting())
		require.NoError(t, r.ResolveTx(t.Context(), tx.ID(), mq.TxCommit))
		require.Equal(t, committed("half"), third.result())
		pass(time.Hour)
		require.Equal(t, committed("later"), second.result())
		require.NoError(t, p.stop())
		interrupt()

		require.Equal(t, committed("now"), r.await(group, now).result())
		r.resetTo(mq.Earliest())
		again := r.await(group, now)
		r.simple().drain()
		require.Equal(t, mq.Result{State: mq.StateCommitted}, again.result())
		require.Equal(t, mq.Result{State: mq.StateCommitted}, r.await(group, now).result(), "the last ack has had no result")
		pass(100 * time.Hour)
		require.ErrorIs(t, r.await(group, later).failure(), mq.ErrNotFound)
	})
}

func TestAwaitReturnsOnlyWhatIsConfirmed(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.push(mq.PushOptions{}, working(time.Second))
		id := r.send("a")[0].ID
		require.Equal(t, mq.StateCommitted, must(r.Await(t.Context(), group, topic, id)).State)
		r.crash()
		require.Zero(t, r.backlog())
	})
}

func TestAwaitTellsEveryEnding(t *testing.T) {
	type ending struct {
		cfg  mq.ConsumerGroupConfig
		end  func(*rig, simple)
		want mq.Result
	}
	giveUp := func(_ *rig, c simple) {
		c.nack(c.next(), mq.RetryAfter(0, errBoom))
		c.nack(c.next(), errBoom)
	}
	dead := mq.Result{State: mq.StateDeadLettered, Reason: "boom"}
	suiteEach(t, map[string]ending{
		"dead letter": {mq.ConsumerGroupConfig{MaxAttempts: 2}, giveUp, dead},
		"held":        {mq.ConsumerGroupConfig{MaxAttempts: 2, OnExhausted: mq.HoldGroup}, giveUp, dead},
		"skipped":     {end: func(r *rig, _ simple) { r.resetTo(mq.Latest()) }, want: mq.Result{State: mq.StateSkipped}},
		"filtered": {want: mq.Result{State: mq.StateFiltered}, end: func(r *rig, c simple) {
			require.NoError(r.t, c.Subscribe(r.t.Context(), mq.Subscription{Topic: topic, Filter: mq.Tags("other")}))
		}},
	}, func(t *testing.T, r *rig, e ending) {
		r.declareGroup(e.cfg)
		c, id := r.simple(), r.send("A:1")[0].ID
		before, same := r.await(group, id), r.await(group, id)
		require.True(t, before.waiting())
		e.end(r, c)
		require.Equal(t, []mq.Result{e.want, e.want, e.want}, []mq.Result{before.result(), same.result(), r.await(group, id).result()})
	})
}

func TestAwaitADuplicateARecallAndARedrive(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{DedupWindow: time.Hour})
		c, twin := r.simple(), mq.Message{Topic: topic, Keys: []string{"k"}}
		second := r.await(group, r.sendMessages(twin, twin)[1].ID)
		c.drain()
		require.Equal(t, mq.StateSkipped, second.result().State)

		id := r.sendMessages(delayed("later", time.Hour))[0].ID
		recalled := r.await(group, id)
		require.NoError(t, r.recall(id))
		require.Equal(t, mq.StateCancelled, recalled.result().State)

		debounced := mq.Message{Topic: topic, Delay: time.Hour, DedupKey: "K", DedupMode: mq.DedupReplace}
		id = r.sendMessages(debounced)[0].ID
		replaced := r.await(group, id)
		r.sendMessages(debounced)
		require.Equal(t, mq.Result{State: mq.StateCancelled, Reason: "a later message with its DedupKey has replaced it"}, replaced.result())
		require.ErrorIs(t, r.Cancel(t.Context(), topic, id), mq.ErrConflict, "its successor is still to be delivered")

		id = r.send("a")[0].ID
		c.nack(c.next(), mq.DeadLetter(errBoom))
		r.redriven()
		redriven, d := r.await(group, id), c.next()
		d.SetResult([]byte("at last"))
		c.ack(d)
		require.Equal(t, committed("at last"), redriven.result())
		require.Equal(t, committed("at last"), r.await(group, id).result())
	})
}

func TestAwaitAPullGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.puller(everything)
		sent := r.send("A:1", "A:2")
		first, second := r.await(group, sent[0].ID), r.await(group, sent[1].ID)
		polled := c.poll(2)
		require.True(t, first.waiting())
		c.commit(polled[0])
		require.Equal(t, mq.Result{State: mq.StateCommitted}, first.result())
		require.True(t, second.waiting())
		c.commit(polled[1])
		require.Equal(t, mq.Result{State: mq.StateCommitted}, second.result())
	})
}

func TestAwaitWhenTheMessageGoesWithItsAck(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Retention: time.Nanosecond, MaxBytes: 1500})
		c := r.simple()
		large := mq.Message{Topic: topic, Body: make([]byte, 1000)}
		id := r.sendMessages(large)[0].ID
		waiting, d := r.await(group, id), c.next()
		d.SetResult([]byte("kept"))
		d.SendOnAck(large)
		c.ack(d)
		pass(time.Second)
		require.ErrorIs(t, errorOf(r.FindByID(t.Context(), topic, id)), mq.ErrNotFound)
		require.Equal(t, committed("kept"), waiting.result())
	})
}

func TestAwaitEndsWhenItsSubjectGoes(t *testing.T) {
	suiteEach(t, map[string]func(*rig){
		"topic":        func(r *rig) { check(r.DeleteTopic(r.t.Context(), topic)) },
		"group":        func(r *rig) { check(r.DeleteConsumerGroup(r.t.Context(), group)) },
		"subscription": func(r *rig) { check(r.Unsubscribe(r.t.Context(), group, topic)) },
		"purge":        func(r *rig) { r.purged(topic) },
		"age": func(r *rig) {
			r.declareTopic(mq.TopicConfig{MaxAge: time.Second})
			pass(time.Minute)
		},
	}, func(t *testing.T, r *rig, remove func(*rig)) {
		r.simple()
		waiting := r.await(group, r.send("a")[0].ID)
		remove(r)
		require.ErrorIs(t, waiting.failure(), mq.ErrNotFound)
	})
}

func TestAwaitAGroupThatDoesNotSubscribe(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		id := r.send("a")[0].ID
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		_, err := r.Await(ctx, "biling", topic, id)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, mq.ErrNotFound)
		require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)
		require.ErrorIs(t, r.await("no name", id).failure(), mq.ErrInvalid)

		must(r.DeclareConsumerGroup(t.Context(), "declared", nil))
		r.simpleIn("elsewhere", mq.Subscription{Topic: "other"})
		mistyped, declared, elsewhere := r.await("biling", id), r.await("declared", id), r.await("elsewhere", id)
		r.simple().drain()
		pass(5 * time.Second)
		require.ErrorContains(t, mistyped.failure(), `consumer group "biling" not found`)
		require.ErrorContains(t, elsewhere.failure(), "reads only other topics")
		require.True(t, declared.waiting())
		pass(100 * time.Hour)
		require.ErrorIs(t, declared.failure(), mq.ErrNotFound, "retention has removed the message")

		tx := r.undecided(msg("half"))
		half, closing := r.await(group, tx.MessageIDs()[0]), r.await(group, r.send("b")[0].ID)
		require.NoError(t, r.ResolveTx(t.Context(), tx.ID(), mq.TxRollback))
		require.ErrorIs(t, half.failure(), mq.ErrNotFound)
		require.NoError(t, r.Close())
		require.ErrorIs(t, closing.failure(), mq.ErrClosed)
	})
}

func TestResultThatIsTooLargeRefusesItsAck(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c, largest := r.simple(), make([]byte, 1<<20)
		r.send("simple")
		d := c.next()
		d.SetResult(append(largest, 0))
		require.ErrorIs(t, c.Ack(t.Context(), d), mq.ErrTooLarge)
		d.SetResult(largest)
		c.ack(d)
		require.Len(t, r.await(group, d.ID).result().Body, len(largest))

		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error {
			d.SetResult(append(largest, 0))
			return nil
		})
		result := r.await(group, r.send("push")[0].ID).result()
		require.Equal(t, mq.StateDeadLettered, result.State)
		require.Contains(t, result.Reason, "the result has 1048577 bytes")
	})
}

func TestManyAwaitersEachGetTheirResult(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		texts := series("m%d", 200)
		results := make(chan bool)
		for i, sent := range r.send(texts...) {
			go func() { results <- string(must(r.Await(t.Context(), group, topic, sent.ID)).Body) == texts[i] }()
		}
		r.push(mq.PushOptions{}, echoing)
		for range texts {
			require.True(t, <-results)
		}
	})
}
