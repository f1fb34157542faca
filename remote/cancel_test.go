package remote_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func (w *world) sendToGroup(body string) mq.MessageID {
	sent, err := w.broker.NewProducer(nil).Send(w.t.Context(), mq.Message{Topic: "orders", Group: "A", Body: []byte(body)})
	require.NoError(w.t, err)
	return sent.ID
}

func TestAwaitAndCancelOutlastTheServer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker, caller := w.dial(), w.dial()
		first, second := w.sendToGroup("first"), w.sendToGroup("second")
		causes, release := make(chan error, 1), make(chan struct{})
		worker.run(nil, func(ctx context.Context, d *mq.Delivery) error {
			if d.ID == first {
				<-ctx.Done()
				causes <- context.Cause(ctx)
				<-release
			}
			d.SetResult(d.Body)
			return nil
		})
		results := make(chan mq.Result, 1)
		go func() {
			result, err := caller.Await(t.Context(), "billing", "orders", second)
			assert.NoError(t, err)
			results <- result
		}()
		pass(time.Minute)

		worker.cutOff()
		w.crash()
		require.NoError(t, caller.Cancel(t.Context(), "orders", first), "the new server has never heard of the handler")
		pass(time.Minute)
		worker.setNetwork(nil)
		require.ErrorIs(t, <-causes, mq.ErrCancelled)
		pass(time.Minute)
		require.Empty(t, results, "the message group waits for the cancelled handler")
		close(release)
		require.Equal(t, mq.Result{State: mq.StateCommitted, Body: []byte("second")}, <-results)
	})
}

func TestCancelIsRepeatedIfTheServerDiesBeforeItAnswers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p, id := w.dial(), w.sendToGroup("a")
		p.once("Cancel", loseAnswer, w.crash)
		require.NoError(t, p.Cancel(t.Context(), "orders", id))
	})
}

func TestAnOldServerDropsNoResultSilently(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.restartBehind(w.olderServer)
		p, id := w.dial(), w.sendToGroup("a")
		require.ErrorIs(t, p.Cancel(t.Context(), "orders", id), errors.ErrUnsupported)
		_, err := p.Await(t.Context(), "billing", "orders", id)
		require.ErrorIs(t, err, errors.ErrUnsupported)

		c := p.simple()
		ds, err := c.Receive(t.Context(), nil)
		require.NoError(t, err)
		ds[0].SetResult([]byte("paid"))
		require.ErrorContains(t, c.Ack(t.Context(), ds[0]), "an ack's result")
		require.NoError(t, c.Nack(t.Context(), ds[0], mq.Postpone(0)))

		p.run(nil, func(_ context.Context, d *mq.Delivery) error {
			d.SetResult([]byte("paid"))
			return nil
		})
		synctest.Wait()
		statuses, err := p.Status(t.Context(), "orders", id)
		require.NoError(t, err)
		require.Equal(t, mq.StateRetrying, statuses[0].State)
		require.Contains(t, statuses[0].Reason, "an ack's result")
	})
}
