package guides_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

type row struct{ Total int }

func consumeInBatches(ctx context.Context, c *mq.PushConsumer, insert func(context.Context, []row) error) error {
	return c.RunBatch(ctx, func(ctx context.Context, ds []*mq.Delivery) error {
		var rows []row
		failed := mq.BatchError{}
		for i, d := range ds {
			var r row
			if err := json.Unmarshal(d.Body, &r); err != nil {
				failed[i] = mq.DeadLetter(err)
				continue
			}
			rows = append(rows, r)
		}
		if err := insert(ctx, rows); err != nil {
			return err // the whole batch is retried
		}
		return failed // the others are acked
	}, &mq.BatchOptions{Max: 500, Linger: time.Second})
}

func TestRowsAreInsertedTogether(t *testing.T) {
	b := mqtest.New(t, nil)
	c, err := b.NewPushConsumer(t.Context(), "billing", mq.Subscription{Topic: "orders"}, nil)
	require.NoError(t, err)
	var inserts [][]row
	go func() {
		_ = consumeInBatches(t.Context(), c, func(_ context.Context, rows []row) error {
			inserts = append(inserts, rows)
			return nil
		})
	}()
	for _, body := range []string{`{"total": 1}`, "no JSON", `{"total": 2}`} {
		send(t, b, mq.Message{Topic: "orders", Body: []byte(body)})
	}
	b.Advance(time.Second)
	require.Equal(t, [][]row{{{1}, {2}}}, inserts)
	b.RequireDeadLetter("billing", mq.Message{Body: []byte("no JSON")})
}

func TestCustomerIsToldAtTheLastAttempt(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	_, err := b.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{Jitter: 0.2}) // a wait of 10 s takes 8 to 12 s
	require.NoError(t, err)
	bill := func(context.Context, []byte) error { return errors.New("declined") }
	told := 0
	tellCustomer := func([]byte) { told++ }
	handle := func(ctx context.Context, d *mq.Delivery) error {
		err := bill(ctx, d.Body)
		if err != nil && d.LastAttempt {
			tellCustomer(d.Body)
		}
		return err
	}
	send(t, b, mq.Message{Topic: "orders"})
	for b.Drain("billing", "orders", handle) > 0 {
		b.Advance(3 * time.Hour)
	}
	require.Equal(t, 1, told)
	require.Len(t, b.DeadLetters("billing"), 1)
}
