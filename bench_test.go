package mq_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// These time the hot paths on Pebble, one message an operation. The bench module compares whole systems.

func openForBenchmark(b *testing.B) *mq.Broker {
	broker, err := mq.Open(b.TempDir(), &mq.Options{Flush: mq.FlushAsync, BacklogAlert: -1})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, broker.Close()) })
	b.ReportAllocs()
	return broker
}

// fillForBenchmark sends b.N messages in batches of 100, in the given number of message groups or in none.
func fillForBenchmark(b *testing.B, broker *mq.Broker, groups int) {
	p, batch, body := broker.NewProducer(nil), make([]mq.Message, 100), make([]byte, 256)
	for sent := 0; sent < b.N; sent += len(batch) {
		batch = batch[:min(len(batch), b.N-sent)]
		for i := range batch {
			batch[i] = (mq.Message{Topic: "orders", Body: body})
			if groups > 0 {
				batch[i].Group = mq.MessageGroup(strconv.Itoa((sent + i) % groups))
			}
		}
		if _, err := p.SendBatch(b.Context(), batch); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkSend(b *testing.B) {
	p, m := openForBenchmark(b).NewProducer(nil), mq.Message{Topic: "orders", Body: make([]byte, 256)}
	for b.Loop() {
		if _, err := p.Send(b.Context(), m); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkSendBatch(b *testing.B) {
	broker := openForBenchmark(b)
	b.ResetTimer()
	fillForBenchmark(b, broker, 0)
}

func BenchmarkPush(b *testing.B) {
	for _, groups := range []int{0, 1, 1000} {
		b.Run("groups="+strconv.Itoa(groups), func(b *testing.B) {
			broker := openForBenchmark(b)
			fillForBenchmark(b, broker, groups)
			c, err := broker.NewPushConsumer(b.Context(), "billing", mq.Subscription{Topic: "orders"}, nil)
			require.NoError(b, err)
			ctx, stop := context.WithCancel(b.Context())
			defer stop()
			var handled atomic.Int64
			b.ResetTimer()
			require.NoError(b, c.Run(ctx, func(context.Context, *mq.Delivery) error {
				if handled.Add(1) == int64(b.N) {
					stop()
				}
				return nil
			}))
		})
	}
}

func BenchmarkReceiveAndAck(b *testing.B) {
	broker := openForBenchmark(b)
	fillForBenchmark(b, broker, 0)
	c, err := broker.NewSimpleConsumer(b.Context(), "billing", mq.Subscription{Topic: "orders"}, nil)
	require.NoError(b, err)
	b.ResetTimer()
	for left := b.N; left > 0; {
		ds, err := c.Receive(b.Context(), &mq.ReceiveOptions{Max: 32})
		require.NoError(b, err)
		require.NoError(b, c.Ack(b.Context(), ds...))
		left -= len(ds)
	}
}
