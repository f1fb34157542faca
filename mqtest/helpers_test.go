package mqtest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const topic, group = "orders", "billing"

var (
	everything = mq.Subscription{Topic: topic}
	errBoom    = errors.New("boom")
)

func msg(body string) mq.Message { return mq.Message{Topic: topic, Body: []byte(body)} }

func send(t testing.TB, b *mqtest.Broker, ms ...mq.Message) []mq.SendResult {
	t.Helper()
	sent, err := b.NewProducer(nil).SendBatch(t.Context(), ms)
	require.NoError(t, err)
	return sent
}

func bodies(records []*mq.Record) (texts []string) {
	for _, r := range records {
		texts = append(texts, string(r.Body))
	}
	return texts
}

// recorder notes deliveries as "body#attempt", and passes them on to its handler, if any.
type recorder struct {
	handler mq.Handler
	mu      sync.Mutex
	seen    []string
}

func (r *recorder) handle(ctx context.Context, d *mq.Delivery) error {
	r.mu.Lock()
	r.seen = append(r.seen, fmt.Sprintf("%s#%d", d.Body, d.Attempt))
	r.mu.Unlock()
	if r.handler == nil {
		return nil
	}
	return r.handler(ctx, d)
}

func (r *recorder) calls() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

// push starts a push consumer as users do: in a goroutine that nothing waits for.
func push(t testing.TB, b *mqtest.Broker, opts *mq.PushOptions, h mq.Handler) *recorder {
	t.Helper()
	c, err := b.NewPushConsumer(t.Context(), group, everything, opts)
	require.NoError(t, err)
	r := &recorder{handler: h}
	go func() { _ = c.Run(t.Context(), r.handle) }()
	return r
}

func fail(context.Context, *mq.Delivery) error { return errBoom }

func blockUntilCancelled(ctx context.Context, _ *mq.Delivery) error {
	<-ctx.Done()
	return ctx.Err()
}

// spy is a test whose failure is expected.
type spy struct {
	testing.TB
	failure string
}

func (s *spy) Fatalf(format string, args ...any) {
	s.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// failureOf returns the message with which a test fails, or "".
func failureOf(t *testing.T, test func(testing.TB)) string {
	s, done := &spy{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(s)
	}()
	<-done
	return s.failure
}

// drain acks what is ready, and returns it as a recorder does.
func drain(b *mqtest.Broker) []string {
	var r recorder
	b.Drain(group, topic, r.handle)
	return r.calls()
}

func simple(t testing.TB, b *mqtest.Broker) *mq.SimpleConsumer {
	t.Helper()
	c, err := b.NewSimpleConsumer(t.Context(), group, everything, nil)
	require.NoError(t, err)
	return c
}

func receiveOne(t testing.TB, c *mq.SimpleConsumer) *mq.Delivery {
	t.Helper()
	ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Wait: -1})
	require.NoError(t, err)
	require.Len(t, ds, 1)
	return ds[0]
}

func ordered(body string) mq.Message { return mq.Message{Topic: topic, Group: "g", Body: []byte(body)} }

func transacting(b *mqtest.Broker, verdict mq.TxState) *mq.Producer {
	return b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return verdict, nil }})
}

func errOf[T any](_ T, err error) error { return err }
