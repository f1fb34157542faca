package remote_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// odd is a timeout that a header in milliseconds would round down.
const odd = 100*time.Millisecond + 500*time.Microsecond

func TestAReadThatRunsOutOfTimeMatchesItsContext(t *testing.T) {
	inTightWorld(t, func(t *testing.T, w *world) {
		sent, err := w.broker.NewProducer(nil).Send(t.Context(), order(large))
		require.NoError(t, err)
		p := w.dial()
		defer spend(t, w.broker)()
		ctx, cancel := context.WithTimeout(t.Context(), odd)
		defer cancel()
		_, err = p.FindByID(ctx, "orders", sent.ID)
		require.Error(t, ctx.Err())
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestAnAckThatRunsOutOfTimeMatchesWhatItDoesInTheProcess(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		_, err := w.broker.DeclareTopic(t.Context(), "full", &mq.TopicConfig{MaxBytes: 1 << 20, WhenFull: mq.BlockWhenFull})
		require.NoError(t, err)
		filler := mq.Message{Topic: "full", Body: []byte(large)}
		_, err = w.broker.NewProducer(nil).Send(t.Context(), filler)
		require.NoError(t, err)
		w.send("stale", "waits")

		for group, b := range map[string]*mq.Broker{"embedded": w.broker, "dialled": w.dial().Broker} {
			c, err := b.NewSimpleConsumer(t.Context(), group, orders, nil)
			require.NoError(t, err)
			ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 2})
			require.NoError(t, err)
			require.NoError(t, c.Nack(t.Context(), ds[0], nil))
			ds[1].SendOnAck(filler)

			ctx, cancel := context.WithTimeout(t.Context(), odd)
			err = c.Ack(ctx, ds...)
			cancel()
			require.ErrorIs(t, err, context.DeadlineExceeded, group)
			require.ErrorIs(t, err, mq.ErrStaleReceipt, group)
			require.NotErrorIs(t, err, context.Canceled, group)
		}
	})
}

func TestACallThatRunsOutOfTimeMatchesItsContextWhateverTheNetworkDoes(t *testing.T) {
	for _, f := range []netFault{loseRequest, loseAnswer, silence} {
		t.Run("", func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				p := w.dial()
				c := p.simple()
				p.setNetwork(func(string) netFault { return f })
				for name, call := range map[string]func(context.Context) error{
					"send":    func(ctx context.Context) error { _, err := p.NewProducer(nil).Send(ctx, order("x")); return err },
					"receive": func(ctx context.Context) error { _, err := c.Receive(ctx, nil); return err },
					"stats":   func(ctx context.Context) error { _, err := p.Stats(ctx); return err },
					"verify":  func(ctx context.Context) error { _, err := p.Verify(ctx); return err },
					"delete":  func(ctx context.Context) error { return p.DeleteTopic(ctx, "other") },
				} {
					if name == "verify" && f != silence {
						continue // An export fails at once when its connection breaks.
					}
					ctx, cancel := context.WithTimeout(t.Context(), odd)
					require.ErrorIs(t, call(ctx), context.DeadlineExceeded, name)
					cancel()
				}
			})
		})
	}
}
