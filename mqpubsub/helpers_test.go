package mqpubsub_test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gocloud.dev/pubsub"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqpubsub"
	"github.com/pocketmq/mq/remote"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// disk is a store whose writes fail on demand.
type disk struct {
	storage.Store
	broken atomic.Bool
}

func (d *disk) Apply(b *storage.Batch, durability storage.Durability) error {
	if d.broken.Load() {
		return syscall.EIO
	}
	return d.Store.Apply(b, durability)
}

// rig is a broker whose group "billing" reads the topic "orders".
type rig struct {
	*mq.Broker
	t    *testing.T
	disk *disk
}

func newRig(t *testing.T) *rig {
	d := &disk{Store: memstore.New()}
	b, err := mq.OpenStore(d, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return &rig{b, t, d}
}

// inVirtualTime runs a test whose sleeps take no time.
func inVirtualTime(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) serve(token string) (url string) {
	handler, err := remote.NewHandler(r.Broker, &remote.HandlerOptions{Token: token})
	require.NoError(r.t, err)
	server := httptest.NewServer(handler)
	r.t.Cleanup(server.Close)
	return server.URL
}

func (r *rig) declareGroup(cfg mq.ConsumerGroupConfig) {
	_, err := r.DeclareConsumerGroup(r.t.Context(), "billing", &cfg)
	require.NoError(r.t, err)
}

// fill stores messages whose bodies count from 0.
func (r *rig) fill(n int) {
	ms := make([]mq.Message, n)
	for i := range ms {
		ms[i] = mq.Message{Topic: "orders", Body: []byte(strconv.Itoa(i))}
	}
	_, err := r.NewProducer(nil).SendBatch(r.t.Context(), ms)
	require.NoError(r.t, err)
}

func shutDownAtEnd[T interface{ Shutdown(context.Context) error }](t *testing.T, handle T) T {
	t.Cleanup(func() { _ = handle.Shutdown(context.Background()) })
	return handle
}

func (r *rig) topic() *pubsub.Topic {
	return shutDownAtEnd(r.t, mqpubsub.OpenTopic(r.Broker, "orders"))
}

func (r *rig) subscription(opts *mqpubsub.SubscriptionOptions) *pubsub.Subscription {
	s, err := mqpubsub.OpenSubscription(r.t.Context(), r.Broker, "billing", mq.Subscription{Topic: "orders"}, opts)
	require.NoError(r.t, err)
	return shutDownAtEnd(r.t, s)
}

func receive(t *testing.T, s *pubsub.Subscription) *pubsub.Message {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	m, err := s.Receive(ctx)
	require.NoError(t, err)
	return m
}

func delivery(m *pubsub.Message) (d *mq.Delivery) {
	m.As(&d)
	return d
}

func (r *rig) backlog() mq.Backlog {
	b, err := r.Backlog(r.t.Context(), "billing", "orders")
	require.NoError(r.t, err)
	return b
}

func (r *rig) stored(topic string) (records []*mq.Record) {
	for record, err := range r.Browse(r.t.Context(), topic, nil) {
		if err != nil {
			require.ErrorIs(r.t, err, mq.ErrNotFound)
			break
		}
		records = append(records, record)
	}
	return records
}

func (r *rig) deadLetters() (bodies []string) {
	for _, record := range r.stored(mq.DeadLetterTopic("billing")) {
		bodies = append(bodies, string(record.Body))
	}
	return bodies
}
