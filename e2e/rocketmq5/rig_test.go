package rocketmq5_test

import (
	"flag"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	node "github.com/pocketmq/mq/e2e/internal/nodeclient"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/mqtest"
)

// The tests mostly wait for the client's timers, so by default they all run at once.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const topic, group = "orders", "billing"

// rig is a broker on virtual time, its gateway, and the configuration of a client that uses them.
type rig struct {
	*mqtest.Broker
	t    *testing.T
	node *node.Process
	cfg  node.Config
}

func newRig(t *testing.T) *rig {
	r := newRigWithoutGateway(t)
	r.cfg.Addr = gatewaytest.Start(t, r.Broker.Broker, nil)
	return r
}

func newRigWithoutGateway(t *testing.T) *rig {
	t.Parallel()
	return &rig{mqtest.New(t, nil), t, node.Shared(t), node.Config{Topics: []string{topic}, Group: group}}
}

func (r *rig) producer() node.Producer     { return r.node.Producer(r.t, r.cfg, nil) }
func (r *rig) simple() node.SimpleConsumer { return r.node.SimpleConsumer(r.t, r.cfg) }

func (r *rig) declare(cfg mq.ConsumerGroupConfig) {
	r.t.Helper()
	_, err := r.DeclareConsumerGroup(r.t.Context(), group, &cfg)
	require.NoError(r.t, err)
}

func (r *rig) send(p node.Producer, m node.Message) node.Receipt {
	r.t.Helper()
	m.Topic = topic
	receipt, err := p.Send(m)
	require.NoError(r.t, err)
	return receipt
}

func (r *rig) prepare(p node.Producer, body string) node.Receipt {
	r.t.Helper()
	receipt, err := p.Prepare(node.Message{Topic: topic, Body: body})
	require.NoError(r.t, err)
	return receipt
}

// put sends through the Go API.
func (r *rig) put(bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		_, err := r.NewProducer(nil).Send(r.t.Context(), mq.Message{Topic: topic, Body: []byte(body)})
		require.NoError(r.t, err)
	}
}

// expect receives exactly these bodies, with a lease of a minute.
func (r *rig) expect(c node.SimpleConsumer, bodies ...string) []node.Message {
	r.t.Helper()
	ms, err := c.Receive(32, time.Minute)
	require.NoError(r.t, err)
	require.ElementsMatch(r.t, bodies, bodiesOf(ms))
	return ms
}

func (r *rig) stats() mq.SubscriptionStats {
	stats, _ := r.Stats(r.t.Context())
	if i := slices.IndexFunc(stats.Subscriptions, func(s mq.SubscriptionStats) bool { return s.ConsumerGroup == group }); i >= 0 {
		return stats.Subscriptions[i]
	}
	return mq.SubscriptionStats{}
}

func (r *rig) eventually(what string, condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, 30*time.Second, 10*time.Millisecond, what)
}

func bodiesOf(ms []node.Message) (bodies []string) {
	for _, m := range ms {
		bodies = append(bodies, m.Body)
	}
	return bodies
}

// inbox is what a listener or checker has been given.
type inbox struct {
	mu       sync.Mutex
	messages []node.Message
}

func (in *inbox) add(m node.Message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.messages = append(in.messages, m)
}

func (in *inbox) all() []node.Message {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.messages)
}

func (in *inbox) bodies() []string { return bodiesOf(in.all()) }

// push starts a push consumer. Without a listener, every message succeeds.
func (r *rig) push(listener func(node.Message) bool) (*node.Client, *inbox) {
	in := &inbox{}
	return r.node.PushConsumer(r.t, r.cfg, func(m node.Message) bool {
		in.add(m)
		return assert.False(r.t, m.Corrupted) && (listener == nil || listener(m))
	}), in
}
