package mqpubsub

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/driver"
	"gocloud.dev/pubsub/drivertest"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestConformance(t *testing.T) {
	for name, reach := range map[string]func(*testing.T, *mq.Broker) *mq.Broker{
		"memory": func(_ *testing.T, b *mq.Broker) *mq.Broker { return b },
		"server": dialled,
	} {
		t.Run(name, func(t *testing.T) {
			drivertest.RunConformanceTests(t, func(_ context.Context, t *testing.T) (drivertest.Harness, error) {
				b, err := mq.OpenStore(memstore.New(), &mq.Options{RequireTopics: true})
				require.NoError(t, err)
				t.Cleanup(func() { require.NoError(t, b.Close()) })
				return &harness{broker: reach(t, b)}, nil
			}, []drivertest.AsTest{asTest{}})
		})
	}
}

func dialled(t *testing.T, b *mq.Broker) *mq.Broker {
	handler, err := remote.NewHandler(b, nil)
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := remote.Dial(t.Context(), server.URL, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

type harness struct {
	broker *mq.Broker
	groups int
}

func (h *harness) CreateTopic(ctx context.Context, _ string) (driver.Topic, func(), error) {
	_, err := h.broker.DeclareTopic(ctx, "orders", nil)
	return newTopic(borrow(h.broker), "orders"), func() {}, err
}

func (h *harness) MakeNonexistentTopic(context.Context) (driver.Topic, error) {
	return newTopic(borrow(h.broker), "missing"), nil
}

func (h *harness) CreateSubscription(ctx context.Context, t driver.Topic, _ string) (driver.Subscription, func(), error) {
	h.groups++
	group := fmt.Sprint("group-", h.groups)
	// The suite would wait out the default backoff of 10 s too.
	if _, err := h.broker.DeclareConsumerGroup(ctx, group, &mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Millisecond}}); err != nil {
		return nil, nil, err
	}
	return h.subscribe(ctx, group, t.(*topic).name)
}

func (h *harness) MakeNonexistentSubscription(ctx context.Context) (driver.Subscription, func(), error) {
	return h.subscribe(ctx, "group", "missing")
}

func (h *harness) subscribe(ctx context.Context, group, topic string) (driver.Subscription, func(), error) {
	s, err := newSubscription(ctx, borrow(h.broker), group, mq.Subscription{Topic: topic}, nil)
	return s, func() { _ = s.Close() }, err
}

func (*harness) Close()                              {}
func (*harness) MaxBatchSizes() (int, int)           { return 0, 0 }
func (*harness) SupportsMultipleSubscriptions() bool { return true }

type asTest struct{}

func expect(ok bool, what string) error {
	if !ok {
		return errors.New("expected " + what)
	}
	return nil
}

func (asTest) Name() string { return "mq" }

func (asTest) TopicCheck(t *pubsub.Topic) error {
	var b *mq.Broker
	return expect(t.As(&b) && b != nil, "the topic's broker")
}

func (asTest) SubscriptionCheck(s *pubsub.Subscription) error {
	var b *mq.Broker
	return expect(s.As(&b) && b != nil, "the subscription's broker")
}

func (asTest) TopicErrorCheck(_ *pubsub.Topic, err error) error {
	return expect(errors.Is(err, mq.ErrNotFound), "ErrNotFound")
}

func (asTest) SubscriptionErrorCheck(_ *pubsub.Subscription, err error) error {
	return expect(errors.Is(err, mq.ErrNotFound), "ErrNotFound")
}

func (asTest) BeforeSend(as func(any) bool) error {
	var m *mq.Message
	if !as(&m) {
		return errors.New("expected a message")
	}
	m.Tag = "paid"
	return nil
}

func (asTest) AfterSend(as func(any) bool) error {
	var result mq.SendResult
	return expect(as(&result) && result.ID != "", "a result")
}

func (asTest) MessageCheck(m *pubsub.Message) error {
	var d *mq.Delivery
	return expect(m.As(&d) && d.Tag == "paid" && d.Attempt == 1, "the delivery")
}
