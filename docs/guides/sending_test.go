package guides_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func sendOrder(ctx context.Context, b *mq.Broker) error {
	p := b.NewProducer(nil)
	sent, err := p.Send(ctx, mq.Message{
		Topic:      "orders",
		Body:       []byte(`{"total": 30}`),
		Tag:        "paid",                            // for filters
		Properties: map[string]string{"region": "eu"}, // for SQL filters
		Keys:       []string{"order-17"},              // to find the message later
	})
	if err != nil {
		return err
	}
	log.Println("stored as", sent.ID)
	return nil
}

func TestSend(t *testing.T) {
	b := mqtest.New(t, nil)
	require.NoError(t, sendOrder(t.Context(), b.Broker))
	b.RequireSent(mq.Message{Topic: "orders", Tag: "paid", Keys: []string{"order-17"}})
}

func TestSendBatch(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	p := b.NewProducer(nil)
	_, err := p.SendBatch(ctx, []mq.Message{
		{Topic: "orders", Body: []byte("order 17")},
		{Topic: "emails", Body: []byte("thank you for order 17")},
	})
	require.NoError(t, err)
	b.RequireSent(mq.Message{Topic: "emails"})
}

func sendReliably(ctx context.Context, p *mq.Producer, orderID string, body []byte) error {
	m := mq.Message{Topic: "orders", Body: body, DedupKey: "paid/" + orderID}
	for {
		_, err := p.Send(ctx, m)
		if !errors.Is(err, mq.ErrUnavailable) && !errors.Is(err, mq.ErrOutcomeUnknown) {
			return err
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return err
		}
	}
}

func TestRepeatedSendIsStoredOnce(t *testing.T) {
	b := mqtest.New(t, nil)
	b.LoseSendReply("orders")
	require.NoError(t, sendReliably(t.Context(), b.NewProducer(nil), "17", nil))
	require.Len(t, b.Sent("orders"), 1)
}

func TestDeclareTopic(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	topic, err := b.DeclareTopic(ctx, "orders", &mq.TopicConfig{Retention: 24 * time.Hour, Trace: true})
	require.NoError(t, err)
	require.Len(t, topic.Queues, 4)
}

func sendInOrder(ctx context.Context, p *mq.Producer) error {
	for _, event := range []string{"created", "paid", "shipped"} {
		m := mq.Message{Topic: "orders", Group: "order-17", Body: []byte(event)}
		if _, err := p.Send(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func TestMessageGroupWaitsForItsDeadLetter(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	_, err := b.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup})
	require.NoError(t, err)
	require.NoError(t, sendInOrder(ctx, b.NewProducer(nil)))
	giveUp := func(context.Context, *mq.Delivery) error { return mq.DeadLetter(errors.ErrUnsupported) }
	require.Equal(t, 1, b.Drain("billing", "orders", giveUp))
	require.NoError(t, listBlocked(ctx, b.Broker))

	_, err = b.Redrive(ctx, "billing", nil)
	require.NoError(t, err)
	require.Equal(t, []string{"created", "paid", "shipped"}, bodies(b, "billing"))
}

func listBlocked(ctx context.Context, b *mq.Broker) error {
	for g, err := range b.BlockedGroups(ctx, "billing", "orders") {
		if err != nil {
			return err
		}
		fmt.Printf("%s has %d messages waiting: %s\n", g.Group, g.Messages, g.Status.Reason)
	}
	return nil
}

func TestDelayAndRecall(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	p := b.NewProducer(nil)
	expiry, err := p.Send(ctx, mq.Message{Topic: "expiry", Body: []byte("order-17"), Delay: 30 * time.Minute})
	require.NoError(t, err)
	require.Len(t, b.Delayed("expiry"), 1)
	err = p.Recall(ctx, "expiry", expiry.ID)
	if errors.Is(err, mq.ErrConflict) {
		log.Println("too late: the message is already due")
	}
	require.NoError(t, err)
	b.Advance(time.Hour)
	require.Empty(t, b.Sent("expiry"))
}
