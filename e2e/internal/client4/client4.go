// Package client4 makes RocketMQ's Go client of the 4.x line for tests. Each client talks only to the address that
// it is given, is an instance of its own, and shuts down when the test ends.
package client4

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	_ "unsafe" // for go:linkname

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/require"
)

// offsetDir is where broadcast consumers keep their offsets. The client has no option for it, and reads its
// environment variable before any test could set that.
//
//go:linkname offsetDir github.com/apache/rocketmq-client-go/v2/consumer._LocalOffsetStorePath
var offsetDir string

// Run runs a package's tests with the client's log and offset files in a temporary directory, which it keeps if
// they fail. Call it from TestMain.
func Run(m *testing.M) (code int) {
	dir, err := os.MkdirTemp("", "rocketmq-client-")
	if err == nil {
		offsetDir = dir
		err = rlog.SetOutputPath(filepath.Join(dir, "client.log"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	code = m.Run()
	if code == 0 {
		_ = os.RemoveAll(dir)
	} else {
		fmt.Fprintln(os.Stderr, "The log of RocketMQ's Go client is in", dir)
	}
	return code
}

var instances atomic.Int64

func instance() string { return fmt.Sprintf("test-%04d", instances.Add(1)) }

// resolver keeps the client from asking an outside host for its name server.
func resolver(addr string) primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{addr})
}

type service interface {
	Start() error
	Shutdown() error
}

func start(tb testing.TB, s service) {
	tb.Helper()
	require.NoError(tb, s.Start())
	tb.Cleanup(func() { _ = s.Shutdown() })
}

func producerOptions(addr, group string, opts []producer.Option) []producer.Option {
	own := []producer.Option{producer.WithNsResolver(resolver(addr)), producer.WithInstanceName(instance()), producer.WithGroupName(group)}
	return append(own, opts...)
}

func consumerOptions(addr, group string, opts []consumer.Option) []consumer.Option {
	own := []consumer.Option{consumer.WithNsResolver(resolver(addr)), consumer.WithInstance(instance()), consumer.WithGroupName(group)}
	return append(own, opts...)
}

// Producer returns a running producer.
func Producer(tb testing.TB, addr string, opts ...producer.Option) rocketmq.Producer {
	tb.Helper()
	p, err := rocketmq.NewProducer(producerOptions(addr, "producers", opts)...)
	require.NoError(tb, err)
	start(tb, p)
	return p
}

// TxProducer returns a running producer of transactions.
func TxProducer(tb testing.TB, addr, group string, l primitive.TransactionListener, opts ...producer.Option) rocketmq.TransactionProducer {
	tb.Helper()
	p, err := rocketmq.NewTransactionProducer(l, producerOptions(addr, group, opts)...)
	require.NoError(tb, err)
	start(tb, p)
	return p
}

// Subscription is what a consumer reads. The zero Selector takes everything.
type Subscription struct {
	Group, Topic string
	Selector     consumer.MessageSelector
}

// Handler handles one message. Its context has the client's own values.
type Handler func(context.Context, *primitive.MessageExt) consumer.ConsumeResult

// NewPushConsumer returns a push consumer that has yet to start.
func NewPushConsumer(tb testing.TB, addr string, sub Subscription, h Handler, opts ...consumer.Option) rocketmq.PushConsumer {
	tb.Helper()
	c, err := rocketmq.NewPushConsumer(consumerOptions(addr, sub.Group, opts)...)
	require.NoError(tb, err)
	require.NoError(tb, c.Subscribe(sub.Topic, sub.Selector, func(ctx context.Context, ms ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		return h(ctx, ms[0]), nil // a batch has one message by default
	}))
	return c
}

// PushConsumer returns a running push consumer, which the broker knows of.
func PushConsumer(tb testing.TB, addr string, sub Subscription, h Handler, opts ...consumer.Option) rocketmq.PushConsumer {
	tb.Helper()
	c := NewPushConsumer(tb, addr, sub, h, opts...)
	start(tb, c)
	return c
}

// PullConsumer returns a running pull consumer. If it is given queues, it reads those, and has no selector.
func PullConsumer(tb testing.TB, addr string, sub Subscription, queues []*primitive.MessageQueue, opts ...consumer.Option) rocketmq.PullConsumer {
	tb.Helper()
	opts = append([]consumer.Option{consumer.WithPullBatchSize(32)}, opts...) // the default is none
	c, err := rocketmq.NewPullConsumer(consumerOptions(addr, sub.Group, opts)...)
	require.NoError(tb, err)
	if queues != nil {
		require.NoError(tb, c.Assign(sub.Topic, queues))
	} else {
		require.NoError(tb, c.Subscribe(sub.Topic, sub.Selector))
	}
	start(tb, c)
	return c
}

// Admin returns a client for the admin calls.
func Admin(tb testing.TB, addr string, opts ...admin.AdminOption) admin.Admin {
	tb.Helper()
	a, err := admin.NewAdmin(append([]admin.AdminOption{admin.WithResolver(resolver(addr))}, opts...)...)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = a.Close() })
	return a
}
