package rocketmq4

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/client4"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/mqtest"
)

func TestMain(m *testing.M) { os.Exit(client4.Run(m)) }

// The scenarios mostly wait for the client's timers, so all run at once, however few processors there are.
func TestClient(t *testing.T) {
	var running sync.WaitGroup
	defer running.Wait()
	for name, scenario := range map[string]func(*testing.T){
		"Sends": sends, "ToTheGoAPI": toTheGoAPI, "FromTheGoAPI": fromTheGoAPI, "Delays": delays, "Refusals": rejections,
		"Transactions": transactions, "CheckReachesAnotherProducer": checkReachesAnotherProducer,
		"Filters": filters, "Backlog": backlog, "Broadcast": broadcast, "Namespace": namespace,
		"JoinAndLeave": joinAndLeave, "Orderly": orderly, "OrderlyGivesUp": orderlyGivesUp, "QueueLocks": queueLocks,
		"RetryLadder": retryLadder, "RetryLimits": retryLimits, "RetryLevel": retryLevel,
		"Poll": poll, "PullByOffset": pullByOffset, "Resume": resume, "Reset": reset,
		"Restart": restart, "EngineRestart": engineRestart, "TwoGateways": twoGateways, "DialledBroker": dialledBroker,
		"Replies": replies, "StartTime": startTime, "Admin": adminCalls, "Signatures": signatures, "Strict": strictProfile,
	} {
		running.Go(func() { t.Run(name, scenario) })
	}
}

const topic, group = "orders", "billing"

var everything = client4.Subscription{Group: group, Topic: topic}

// rig is a broker with a gateway.
type rig struct {
	*mqtest.Broker
	t        *testing.T
	addr     string
	producer rocketmq.Producer
}

func newRig(t *testing.T, opts *gateway.Options) *rig {
	b := mqtest.New(t, nil)
	addr := gatewaytest.Start(t, b.Broker, opts)
	return &rig{b, t, addr, client4.Producer(t, addr)}
}

func message(body string) *primitive.Message { return primitive.NewMessage(topic, []byte(body)) }

func numbered(from, to int) (bodies []string) {
	for i := from; i < to; i++ {
		bodies = append(bodies, fmt.Sprintf("%04d", i))
	}
	return bodies
}

func (r *rig) send(ms ...*primitive.Message) *primitive.SendResult {
	r.t.Helper()
	result, err := r.producer.SendSync(r.t.Context(), ms...)
	require.NoError(r.t, err)
	require.Equal(r.t, primitive.SendOK, result.Status)
	return result
}

func (r *rig) sendEach(bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		r.send(message(body))
	}
}

func (r *rig) consume(h client4.Handler, opts ...consumer.Option) rocketmq.PushConsumer {
	r.t.Helper()
	return client4.PushConsumer(r.t, r.addr, everything, h, opts...)
}

func (r *rig) declareQueues(n int) {
	r.t.Helper()
	_, err := r.DeclareTopic(r.t.Context(), topic, &mq.TopicConfig{Queues: n})
	require.NoError(r.t, err)
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for began := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		require.Less(r.t, time.Since(began), client4.WaitLimit, "waiting until %s", what)
	}
}

func (r *rig) ready() int64 {
	r.t.Helper()
	b, err := r.Backlog(r.t.Context(), group, topic)
	require.NoError(r.t, err)
	return b.Ready
}

func (r *rig) awaitCommits() {
	r.t.Helper()
	r.await("the group has committed everything", func() bool { return r.ready() == 0 })
}

func (r *rig) subscriptions() []mq.SubscriptionStats {
	r.t.Helper()
	stats, err := r.Stats(r.t.Context())
	require.NoError(r.t, err)
	return slices.DeleteFunc(stats.Subscriptions, func(s mq.SubscriptionStats) bool { return s.Topic != topic })
}

// distinct returns the bodies that any of the inboxes has, sorted.
func distinct(inboxes ...*client4.Inbox) (bodies []string) {
	for _, in := range inboxes {
		bodies = append(bodies, in.Bodies()...)
	}
	slices.Sort(bodies)
	return slices.Compact(bodies)
}

func queuesOf(ms []*primitive.MessageExt) (queues []int) {
	for _, m := range ms {
		queues = append(queues, m.Queue.QueueId)
	}
	slices.Sort(queues)
	return slices.Compact(queues)
}
