package format

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
)

var options = &mq.Options{Logger: slog.New(slog.DiscardHandler), MemoryBytes: 16 << 20, MinFreeDiskBytes: -1}

// kept is what a user may have noted down and come back with, by the body of the message. It is stored in the archive.
type kept struct {
	IDs      map[string]mq.MessageID `json:"ids"`
	Queues   map[string]int          `json:"queues"`
	Receipts map[string]mq.Receipt   `json:"receipts"`
	Txs      map[string]mq.TxID      `json:"transactions"`
}

func newKept() kept {
	return kept{map[string]mq.MessageID{}, map[string]int{}, map[string]mq.Receipt{}, map[string]mq.TxID{}}
}

// rig makes calls on a broker that must succeed.
type rig struct {
	*testing.T
	*mq.Broker
	kept
	ctx context.Context
}

func openRig(t *testing.T, dir string, k kept) *rig {
	b, err := mq.Open(dir, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return &rig{t, b, k, t.Context()}
}

// must returns the result of a call, once it is given the rig to fail.
func must[T any](result T, err error) func(*rig) T {
	return func(r *rig) T {
		r.Helper()
		require.NoError(r, err)
		return result
	}
}

func collect[T any](r *rig, items iter.Seq2[T, error]) (all []T) {
	r.Helper()
	for item, err := range items {
		all = append(all, must(item, err)(r))
	}
	return all
}

func bodies(r *rig, records iter.Seq2[*mq.Record, error]) (all []string) {
	r.Helper()
	for _, record := range collect(r, records) {
		all = append(all, string(record.Body))
	}
	return all
}

// backend is for what only the network API and the gateway send.
func (r *rig) backend() backend.Backend {
	return bridge.Get[mq.Broker, mq.Options]().PartsOf(r.Broker).Backend
}

func (r *rig) topic(name string, cfg mq.TopicConfig) { must(r.DeclareTopic(r.ctx, name, &cfg))(r) }

func (r *rig) group(name string, cfg mq.ConsumerGroupConfig) {
	must(r.DeclareConsumerGroup(r.ctx, name, &cfg))(r)
}

// send sends m with each body, and returns the last result.
func (r *rig) send(m mq.Message, bodies ...string) (sent mq.SendResult) {
	r.Helper()
	p := r.NewProducer(nil)
	defer p.Close()
	for _, body := range bodies {
		m.Body = []byte(body)
		sent = must(p.Send(r.ctx, m))(r)
		r.IDs[body], r.Queues[body] = sent.ID, sent.QueueID
	}
	return sent
}

// with calls use with a consumer.
func (r *rig) with(group string, sub mq.Subscription, use func(*mq.SimpleConsumer)) {
	r.Helper()
	c := must(r.NewSimpleConsumer(r.ctx, group, sub, &mq.SimpleOptions{Name: "worker", Invisible: long}))(r)
	use(c)
	require.NoError(r, c.Close())
}

func (r *rig) subscribe(group string, sub mq.Subscription) {
	r.with(group, sub, func(*mq.SimpleConsumer) {})
}

func from(topic string) mq.Subscription { return mq.Subscription{Topic: topic, Start: mq.Earliest()} }

// An outcome is what a consumer does with a message.
type outcome func(*rig, *mq.SimpleConsumer, *mq.Delivery) error

func ack(r *rig, c *mq.SimpleConsumer, d *mq.Delivery) error { return c.Ack(r.ctx, d) }

func fail(r *rig, c *mq.SimpleConsumer, d *mq.Delivery) error {
	return c.Nack(r.ctx, d, errors.New("no stock"))
}

func keep(r *rig, _ *mq.SimpleConsumer, d *mq.Delivery) error {
	r.Receipts[string(d.Body)] = d.Receipt
	return nil
}

var oneNow = &mq.ReceiveOptions{Max: 1, Wait: -1}

// handle receives the next message, which must have the given body.
func (r *rig) handle(group, topic, body string, do outcome) {
	r.Helper()
	r.with(group, from(topic), func(c *mq.SimpleConsumer) {
		got := must(c.Receive(r.ctx, oneNow))(r)
		require.Len(r, got, 1, body)
		require.Equal(r, body, string(got[0].Body))
		require.NoError(r, do(r, c, got[0]))
	})
}

// ackKept acks a message with nothing but its receipt.
func (r *rig) ackKept(group, topic, body string) {
	r.with(group, from(topic), func(c *mq.SimpleConsumer) {
		require.NoError(r, c.Ack(r.ctx, &mq.Delivery{Receipt: r.Receipts[body]}), body)
	})
}

// drain acks all that a subscription delivers, and returns the bodies, each with its attempt if that is not the first.
func (r *rig) drain(group string, sub mq.Subscription) (all []string) {
	r.with(group, sub, func(c *mq.SimpleConsumer) {
		for got := must(c.Receive(r.ctx, oneNow))(r); len(got) > 0; got = must(c.Receive(r.ctx, oneNow))(r) {
			text := string(got[0].Body)
			if got[0].Attempt > 1 {
				text += fmt.Sprintf(" #%d", got[0].Attempt)
			}
			all = append(all, text)
			require.NoError(r, c.Ack(r.ctx, got[0]))
		}
	})
	return all
}

// push runs a handler until it is idle, and leaves it running.
func (r *rig) push(group, topic string, opts mq.PushOptions, h mq.Handler) (stop func()) {
	opts.Name, opts.DrainTimeout = "worker", -1
	c := must(r.NewPushConsumer(r.ctx, group, from(topic), &opts))(r)
	ctx, cancel := context.WithCancel(r.ctx)
	go func() { _ = c.Run(ctx, h) }() // it ends with ctx or the broker
	synctest.Wait()
	return func() {
		cancel()
		synctest.Wait()
		require.NoError(r, c.Close())
	}
}

func hang(ctx context.Context, _ *mq.Delivery) error {
	<-ctx.Done()
	return ctx.Err()
}

func (r *rig) requireStatus(topic, body string, want ...mq.MessageStatus) {
	r.Helper()
	got := must(r.Status(r.ctx, topic, r.IDs[body]))(r)
	for i := range got {
		got[i].Until = got[i].Until.UTC()
	}
	require.ElementsMatch(r, want, got, body)
}

// at returns a time after the start of virtual time.
func at(d time.Duration) time.Time { return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(d) }

func sleepUntil(d time.Duration) {
	time.Sleep(time.Until(at(d)))
	synctest.Wait()
}
