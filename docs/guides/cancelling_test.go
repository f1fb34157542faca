package guides_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

// buildReport never finishes the query "endless".
func buildReport(ctx context.Context, query []byte) ([]byte, error) {
	if string(query) == "endless" {
		<-ctx.Done()
	}
	return append([]byte("report on "), query...), ctx.Err()
}

func render(ctx context.Context, d *mq.Delivery) error {
	report, err := buildReport(ctx, d.Body)
	if errors.Is(context.Cause(ctx), mq.ErrCancelled) {
		log.Println("nobody wants report", d.ID, "any more")
	}
	if err != nil {
		return err
	}
	d.SetResult(report)
	return nil
}

func withdrawReport(ctx context.Context, b *mq.Broker, id mq.MessageID) error {
	err := b.Cancel(ctx, "reports", id)
	if errors.Is(err, mq.ErrConflict) {
		log.Println("too late: every group has finished it")
	}
	return err
}

func orderReport(ctx context.Context, b *mq.Broker, p *mq.Producer, query []byte) ([]byte, error) {
	sent, err := p.Send(ctx, mq.Message{Topic: "reports", Body: query})
	if err != nil {
		return nil, err
	}
	result, err := b.Await(ctx, "renderer", "reports", sent.ID)
	if err != nil {
		return nil, err
	}
	if result.State != mq.StateCommitted {
		return nil, fmt.Errorf("the report is %v: %s", result.State, result.Reason)
	}
	return result.Body, nil
}

func TestCancelAndAwait(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	p := b.NewProducer(nil)
	c, err := b.NewPushConsumer(ctx, "renderer", mq.Subscription{Topic: "reports"}, &mq.PushOptions{Concurrency: 1})
	require.NoError(t, err)
	started, done := make(chan mq.MessageID, 2), make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(t, c.Run(ctx, func(ctx context.Context, d *mq.Delivery) error {
			started <- d.ID
			return render(ctx, d)
		}))
	}()
	t.Cleanup(func() { <-done })

	send(t, b, mq.Message{Topic: "reports", Body: []byte("endless")})
	require.NoError(t, withdrawReport(ctx, b.Broker, <-started))
	b.WaitIdle()
	report, err := orderReport(ctx, b.Broker, p, []byte("sales"))
	require.NoError(t, err)
	require.Equal(t, "report on sales", string(report))
	require.ErrorIs(t, withdrawReport(ctx, b.Broker, <-started), mq.ErrConflict)
}
