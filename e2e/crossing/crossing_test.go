package crossing_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/e2e/internal/client4"
	node "github.com/pocketmq/mq/e2e/internal/nodeclient"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/remote"
)

func TestMain(m *testing.M) { os.Exit(client4.Run(m)) }

const topic = "orders"

// seen is what all three ways must agree on.
type seen struct {
	ID, Body, Tag, Group, Region string
	Keys                         []string
}

// of is large enough for the remoting client to compress it.
func of(way string) seen {
	return seen{Body: strings.Repeat(way, 2000), Tag: "paid", Group: "customer-" + way, Region: "süd", Keys: []string{"order-1", way}}
}

func TestEachWayConsumesWhatTheOthersSend(t *testing.T) {
	t.Parallel()
	cross(t, mqtest.New(t, nil).Broker, func(b *mq.Broker) string { return gatewaytest.Start(t, b, nil) })
}

func TestGatewayOnADialledBroker(t *testing.T) {
	t.Parallel()
	cross(t, mqtest.New(t, nil).Broker, func(b *mq.Broker) string {
		api, err := remote.NewHandler(b, nil)
		require.NoError(t, err)
		server := httptest.NewServer(api)
		t.Cleanup(server.Close)
		dialled, err := remote.Dial(t.Context(), server.URL, nil)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, dialled.Close()) })
		return gatewaytest.Start(t, dialled, nil)
	})
}

func cross(t *testing.T, b *mq.Broker, gateway func(*mq.Broker) string) {
	js, addr := node.Shared(t), gateway(b)
	want := sendEachWay(t, b, js, addr)

	arrivals := map[string]chan seen{"go": make(chan seen, 9), "grpc": make(chan seen, 9), "remoting": make(chan seen, 9)}
	c, err := b.NewPushConsumer(t.Context(), "go", mq.Subscription{Topic: topic}, nil)
	require.NoError(t, err)
	go func() {
		assert.NoError(t, c.Run(t.Context(), func(_ context.Context, d *mq.Delivery) error {
			arrivals["go"] <- seen{string(d.ID), string(d.Body), d.Tag, string(d.Group), d.Properties["region"], d.Keys}
			return nil
		}))
	}()
	js.PushConsumer(t, node.Config{Addr: addr, Topics: []string{topic}, Group: "grpc"}, func(m node.Message) bool {
		arrivals["grpc"] <- seen{m.ID, m.Body, m.Tag, m.Group, m.Properties["region"], m.Keys}
		return true
	})
	client4.PushConsumer(t, addr, client4.Subscription{Group: "remoting", Topic: topic}, func(_ context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		arrivals["remoting"] <- seen{m.MsgId, string(m.Body), m.GetTags(), m.GetShardingKey(), m.GetProperty("region"), strings.Fields(m.GetKeys())}
		return consumer.ConsumeSuccess
	})
	for way, arrived := range arrivals {
		var got []seen
		for range want {
			select {
			case m := <-arrived:
				got = append(got, m)
			case <-time.After(client4.WaitLimit):
				t.Fatalf("%s has had %d messages", way, len(got))
			}
		}
		assert.ElementsMatch(t, want, got, way)
	}

	dashboard, err := admin.NewHandler(b, nil)
	require.NoError(t, err)
	stats, err := b.Stats(t.Context())
	require.NoError(t, err)
	for _, s := range stats.Subscriptions {
		require.Len(t, s.Consumers, 1, s.ConsumerGroup)
		page := httptest.NewRecorder()
		dashboard.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "http://localhost/search?q="+want[1].ID, nil))
		require.Contains(t, page.Body.String(), s.ConsumerGroup, "a search by the client's ID shows the state in each group")
	}
}

func sendEachWay(t *testing.T, b *mq.Broker, js *node.Process, addr string) []seen {
	native, modern, classic := of("go"), of("grpc"), of("remoting")

	sent, err := b.NewProducer(nil).Send(t.Context(), mq.Message{
		Topic: topic, Body: []byte(native.Body), Tag: native.Tag, Group: mq.MessageGroup(native.Group), Keys: native.Keys,
		Properties: map[string]string{"region": native.Region},
	})
	require.NoError(t, err)
	native.ID = string(sent.ID)

	receipt, err := js.Producer(t, node.Config{Addr: addr, Topics: []string{topic}}, nil).Send(node.Message{
		Topic: topic, Body: modern.Body, Tag: modern.Tag, Group: modern.Group, Keys: modern.Keys, Properties: map[string]string{"region": modern.Region},
	})
	require.NoError(t, err)
	modern.ID = receipt.ID

	m := primitive.NewMessage(topic, []byte(classic.Body)).WithTag(classic.Tag).WithKeys(classic.Keys).WithShardingKey(classic.Group)
	m.WithProperty("region", classic.Region)
	result, err := client4.Producer(t, addr).SendSync(t.Context(), m)
	require.NoError(t, err)
	classic.ID = result.MsgID

	return []seen{native, modern, classic}
}
