package remote_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestDeadClientsLeasesEndWithinSeconds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.send("a")
		dying := w.dial()
		dying.run(nil, untilCancelled)
		pass(10 * time.Minute)
		require.EqualValues(t, 1, w.backlog().InFlight, "a client that lives keeps its lease")

		heir := w.dial().simple()
		dying.cutOff()
		began := time.Now()
		ds, err := heir.Receive(t.Context(), nil)
		require.NoError(t, err)
		require.Equal(t, 1, ds[0].Attempt)
		require.InDelta(t, 5.5, time.Since(began).Seconds(), 1.5)
	})
}

func TestMessageThatKillsClientsIsDeadLetteredAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		_, err := w.broker.DeclareConsumerGroup(t.Context(), "billing", &mq.ConsumerGroupConfig{MaxAttempts: 3})
		require.NoError(t, err)
		w.send("a", "poison", "b")
		for range 8 {
			p := w.dial()
			p.run(nil, func(ctx context.Context, d *mq.Delivery) error {
				time.Sleep(time.Second)
				if string(d.Body) != "poison" {
					time.Sleep(time.Second)
					return nil
				}
				p.cutOff()
				return untilCancelled(ctx, d)
			})
			pass(time.Minute)
			_ = p.Close() // it may be cut off
		}
		require.Equal(t, []string{"poison"}, w.stored(mq.DeadLetterTopic("billing")))
		require.Zero(t, w.backlog())
	})
}

func TestConsumersAndCheckersOutlastTheServer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p, ctx := w.dial(), t.Context()
		pushed := make(chan string, 10)
		p.run(nil, func(_ context.Context, d *mq.Delivery) error {
			pushed <- string(d.Body)
			return nil
		})
		simple, err := p.NewSimpleConsumer(ctx, "audit", mq.Subscription{Topic: "other"}, nil)
		require.NoError(t, err)
		require.NoError(t, simple.Subscribe(ctx, orders))
		pull, err := p.NewPullConsumer(ctx, "export", orders, nil)
		require.NoError(t, err)
		_, err = p.NewProducer(&mq.ProducerOptions{
			TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxCommit, nil },
		}).Prepare(ctx, order("checked"))
		require.NoError(t, err)

		w.stop()
		time.AfterFunc(5*time.Minute, w.start)
		ds, err := simple.Receive(ctx, nil)
		require.NoError(t, err)
		require.Equal(t, "checked", string(ds[0].Body))
		require.Equal(t, "checked", <-pushed)
		rs, err := pull.Poll(ctx, nil)
		require.NoError(t, err)
		require.Len(t, rs, 1)

		w.crash()
		require.NoError(t, simple.Ack(ctx, ds...))
		require.ErrorIs(t, pull.CommitPolled(ctx), mq.ErrConflict, "what was polled went with the session")
		again, err := pull.Poll(ctx, nil)
		require.NoError(t, err)
		require.Equal(t, rs, again)
		require.NoError(t, pull.CommitPolled(ctx))
	})
}

func TestReconnectingDoesNotBringBackWhatWasDeleted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		c := w.dial().simple()
		require.NoError(t, w.broker.DeleteTopic(t.Context(), "orders"))
		w.crash()
		_, err := c.Receive(t.Context(), nil)
		require.ErrorIs(t, err, mq.ErrNotFound)
		_, err = w.broker.Topic(t.Context(), "orders")
		require.ErrorIs(t, err, mq.ErrNotFound)
	})
}

func TestRunningHandlerKeepsItsMessageAcrossARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.send("slow")
		var calls atomic.Int32
		w.dial().run(nil, func(context.Context, *mq.Delivery) error {
			calls.Add(1)
			time.Sleep(time.Minute)
			return nil
		})
		pass(time.Second)
		w.crash()
		pass(2 * time.Minute)
		require.EqualValues(t, 1, calls.Load())
		require.Zero(t, w.backlog())
	})
}

func TestReceiveLeavesNoHiddenLease(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		c := p.simple()
		w.send("a")
		p.once("Receive", loseAnswer, nil)
		ds, err := c.Receive(t.Context(), nil)
		require.NoError(t, err)
		require.NoError(t, c.Ack(t.Context(), ds...))

		// The caller gives up while the answer is out of reach.
		w.send("b")
		ctx, cancel := context.WithCancel(t.Context())
		p.once("Receive", loseAnswer, func() {
			cancel()
			p.setNetwork(func(string) netFault { return loseRequest })
		})
		_, err = c.Receive(ctx, nil)
		require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
		p.setNetwork(nil)
		ds, err = c.Receive(t.Context(), &mq.ReceiveOptions{Wait: 3 * time.Second})
		require.NoError(t, err)
		require.Len(t, ds, 1)
		require.Equal(t, 1, ds[0].Attempt)
	})
}

func TestDeadClientsTransactionIsChecked(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		opts := &mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxCommit, nil }}
		defer w.broker.NewProducer(opts).Close()
		p := w.dial()
		_, err := p.NewProducer(opts).SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) {
			pass(time.Minute)
			require.Empty(t, w.stored("orders"), "no check runs while the callback does")
			p.cutOff()
			pass(7 * time.Second)
			return mq.TxUnknown, nil
		}, order("a"))
		require.Error(t, err)
		require.Equal(t, []string{"a"}, w.stored("orders"))
	})
}

func TestPushConsumerFetchesForAllOfItsHandlersAtOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		p.run(&mq.PushOptions{Concurrency: 50}, func(context.Context, *mq.Delivery) error {
			time.Sleep(100 * time.Millisecond)
			return nil
		})
		burst := make([]mq.Message, 50)
		for i := range burst {
			burst[i] = order("x")
		}
		var requests int
		for range 3 { // the first burst starts the workers
			pass(2 * time.Second)
			before := p.made("Next")
			_, err := w.broker.NewProducer(nil).SendBatch(t.Context(), burst)
			require.NoError(t, err)
			synctest.Wait()
			require.EqualValues(t, 50, w.backlog().InFlight)
			requests = p.made("Next") - before
		}
		require.LessOrEqual(t, requests, 2)
		pass(time.Second)
	})
}

func TestClosingDoesNotWaitLongForASilentServer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		ended, c := p.run(nil, untilCancelled), p.simple()
		received := make(chan error)
		go func() {
			_, err := c.Receive(t.Context(), nil)
			received <- err
		}()
		synctest.Wait()
		p.cutOff()
		began := time.Now()
		require.NoError(t, p.Close())
		require.Less(t, time.Since(began), 8*time.Second)
		require.ErrorIs(t, <-received, mq.ErrClosed)
		require.ErrorIs(t, <-ended, mq.ErrClosed)
		require.NoError(t, w.broker.Err())
	})
}

func TestStuckHandlerKeepsItsMessageGroupForAsLongAsItsClientLives(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		m := order("first")
		m.Group = "account"
		_, err := w.broker.NewProducer(nil).Send(t.Context(), m)
		require.NoError(t, err)
		p := w.dial()
		p.run(&mq.PushOptions{HandlerTimeout: time.Second}, func(_ context.Context, d *mq.Delivery) error {
			return untilCancelled(t.Context(), d)
		})
		pass(time.Minute)
		w.crash()
		pass(time.Minute)
		heir := w.dial().simple()
		ds, err := heir.Receive(t.Context(), &mq.ReceiveOptions{Wait: time.Minute})
		require.NoError(t, err)
		require.Empty(t, ds)

		p.cutOff()
		ds, err = heir.Receive(t.Context(), &mq.ReceiveOptions{Wait: 10 * time.Second})
		require.NoError(t, err)
		require.Len(t, ds, 1)
		require.Equal(t, 2, ds[0].Attempt)
	})
}

func TestConsumerThatOutlivesItsServerIsNotSuspected(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for i := range 200 {
			w.send(fmt.Sprint(i))
		}
		var last atomic.Pointer[mq.Delivery]
		w.dial().run(&mq.PushOptions{Concurrency: 20}, func(_ context.Context, d *mq.Delivery) error {
			last.Store(d)
			time.Sleep(3 * time.Second)
			return nil
		})
		for range 2 {
			pass(3500 * time.Millisecond)
			w.crash()
		}
		statuses, err := w.broker.Status(t.Context(), "orders", last.Load().ID)
		require.NoError(t, err)
		assert.Zero(t, statuses[0].Attempts, "a crash has not counted against the message")
		pass(time.Minute)
		require.Equal(t, mq.Backlog{}, w.backlog())
	})
}
