package guides_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func sendUrgently(ctx context.Context, p *mq.Producer) error {
	_, err := p.Send(ctx, mq.Message{Topic: "mail", Priority: 9, Body: []byte("reset your password")})
	return err
}

func sendFor(ctx context.Context, p *mq.Producer, customer string, body []byte) error {
	_, err := p.Send(ctx, mq.Message{Topic: "mail", Tenant: customer, Body: body})
	return err
}

func limitMailer(ctx context.Context, b *mq.Broker) error {
	_, err := b.DeclareConsumerGroup(ctx, "mailer", &mq.ConsumerGroupConfig{
		RateLimit:         100, // deliveries a second, in all
		TenantRateLimit:   10,  // deliveries a second, for each tenant
		TenantConcurrency: 4,   // messages in flight, for each tenant
	})
	return err
}

func TestPrioritiesTenantsAndLimits(t *testing.T) {
	b := mqtest.New(t, nil)
	p := b.NewProducer(nil)
	require.NoError(t, limitMailer(t.Context(), b.Broker))
	for _, customer := range []string{"big", "big", "small"} {
		require.NoError(t, sendFor(t.Context(), p, customer, []byte(customer)))
	}
	require.NoError(t, sendUrgently(t.Context(), p))

	var got []string
	for range 11 {
		b.Drain("mailer", "mail", func(_ context.Context, d *mq.Delivery) error {
			got = append(got, string(d.Body))
			return nil
		})
		require.Less(t, len(got), 4, "the big tenant has had its second within 100 ms")
		b.Advance(10 * time.Millisecond)
	}
	require.Equal(t, []string{"reset your password", "big", "small"}, got)
	require.Equal(t, 1, b.Drain("mailer", "mail", succeed))
}
