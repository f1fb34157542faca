package rocketmq4

import (
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/client4"
	"github.com/pocketmq/mq/gateway"
)

func (r *rig) createTopic(a admin.Admin) {
	r.t.Helper()
	require.NoError(r.t, a.CreateTopic(r.t.Context(), admin.WithTopicCreate(topic), admin.WithBrokerAddrCreate(r.addr), admin.WithWriteQueueNums(3)))
}

func adminCalls(t *testing.T) {
	r, ctx := newRig(t, nil), t.Context()
	a := client4.Admin(t, r.addr)
	r.createTopic(a)
	queues, err := a.FetchPublishMessageQueues(ctx, topic)
	require.NoError(t, err)
	require.Len(t, queues, 3)
	topics, err := a.FetchAllTopicList(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{topic}, topics.TopicList)
	clusters, err := a.FetchClusterList(topic)
	require.NoError(t, err)
	require.Equal(t, []string{"DefaultCluster"}, clusters)

	_, err = r.DeclareConsumerGroup(ctx, group, &mq.ConsumerGroupConfig{MaxAttempts: 5})
	require.NoError(t, err)
	groups, err := a.GetAllSubscriptionGroup(ctx, r.addr, client4.WaitLimit)
	require.NoError(t, err)
	require.Equal(t, 4, groups.SubscriptionGroupTable[group].RetryMaxTimes)

	require.NoError(t, a.DeleteTopic(ctx, admin.WithTopicDelete(topic)))
	_, err = r.Topic(ctx, topic)
	require.ErrorIs(t, err, mq.ErrNotFound)
}

func signatures(t *testing.T) {
	r, ctx := newRig(t, &gateway.Options{Credentials: map[string]string{"shop": "sesame"}}), t.Context()
	for _, wrong := range []primitive.Credentials{{}, {AccessKey: "shop", SecretKey: "barley"}, {AccessKey: "thief", SecretKey: "sesame"}} {
		_, err := client4.Producer(t, r.addr, producer.WithCredentials(wrong)).SendSync(ctx, message("refused"))
		require.Error(t, err)
		require.Error(t, client4.NewPushConsumer(t, r.addr, everything, nil, consumer.WithCredentials(wrong)).Start())
	}

	right := primitive.Credentials{AccessKey: "shop", SecretKey: "sesame", SecurityToken: "token"}
	a := client4.Admin(t, r.addr, admin.WithCredentials(right))
	r.createTopic(a)
	_, err := r.Topic(ctx, topic)
	require.ErrorIs(t, err, mq.ErrNotFound, "the admin client signs nothing until it has listed the groups, and hides the refusal")
	_, err = a.GetAllSubscriptionGroup(ctx, r.addr, client4.WaitLimit)
	require.NoError(t, err)
	r.createTopic(a)
	_, err = r.Topic(ctx, topic)
	require.NoError(t, err)

	var in client4.Inbox
	r.consume(in.Reject, consumer.WithCredentials(right), consumer.WithMaxReconsumeTimes(1))
	_, err = client4.TxProducer(t, r.addr, "shop", &verdicts{}, producer.WithCredentials(right)).SendMessageInTransaction(ctx, half("unknown", "commit"))
	require.NoError(t, err)
	r.Advance(5 * time.Minute)
	require.Equal(t, []string{"unknown, commit", "unknown, commit"}, in.Bodies())
}

func strictProfile(t *testing.T) {
	r, ctx := newRig(t, &gateway.Options{Strict: true}), t.Context()
	var in client4.Inbox
	_, err := r.producer.SendSync(ctx, message("undeclared"))
	require.ErrorContains(t, err, "route info not found")
	require.ErrorContains(t, client4.NewPushConsumer(t, r.addr, everything, in.Accept).Start(), "route info not found")

	r.createTopic(client4.Admin(t, r.addr))
	_, err = r.DeclareConsumerGroup(ctx, group, nil)
	require.NoError(t, err)
	_, err = r.producer.SendSync(ctx, message(""))
	require.ErrorContains(t, err, "a body cannot be empty")
	r.consume(in.Reject, consumer.WithMaxReconsumeTimes(1))
	r.sendEach("declared")
	r.Advance(time.Minute)
	require.Equal(t, []string{"declared", "declared"}, in.Bodies())
}

// WithTls switches every client of the process, so this cannot run beside the others.
func TestTLS(t *testing.T) {
	r := newRig(t, &gateway.Options{RequireTLS: true})
	defer func() { client4.Producer(t, r.addr, producer.WithTls(false)) }()
	r.producer = client4.Producer(t, r.addr, producer.WithTls(true))
	var in client4.Inbox
	r.consume(in.Accept)
	r.sendEach("secret")
	r.WaitIdle()
	require.Equal(t, []string{"secret"}, in.Bodies())
}
