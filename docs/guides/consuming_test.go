package guides_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/dedup"
	"github.com/pocketmq/mq/mqtest"
)

type effect func(context.Context, []byte) error

func consumeByPush(ctx context.Context, b *mq.Broker, bill effect) error {
	c, err := b.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		return err
	}
	return c.Run(ctx, func(ctx context.Context, d *mq.Delivery) error {
		return bill(ctx, d.Body) // nil acks the message, and an error has it retried
	})
}

func consumeBySimple(ctx context.Context, b *mq.Broker, bill effect) error {
	c, err := b.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		return err
	}
	defer c.Close()
	deliveries, err := c.Receive(ctx, &mq.ReceiveOptions{Max: 10, Invisible: time.Minute})
	if err != nil {
		return err
	}
	for _, d := range deliveries {
		if cause := bill(ctx, d.Body); cause != nil {
			err = c.Nack(ctx, d, cause)
		} else {
			err = c.Ack(ctx, d)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func consumeByPull(ctx context.Context, b *mq.Broker, archive func([]*mq.Record) error) error {
	c, err := b.NewPullConsumer(ctx, "archive", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		return err
	}
	defer c.Close()
	records, err := c.Poll(ctx, &mq.PollOptions{Max: 100})
	if err != nil {
		return err
	}
	if err := archive(records); err != nil {
		return err
	}
	return c.CommitPolled(ctx)
}

func TestEachKindOfConsumer(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, mq.Message{Topic: "orders"})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	require.NoError(t, consumeByPush(ctx, b.Broker, func(context.Context, []byte) error {
		stop()
		return nil
	}))
	b.RequireConsumed("billing", "orders")

	send(t, b, mq.Message{Topic: "orders"})
	require.NoError(t, consumeBySimple(t.Context(), b.Broker, func(context.Context, []byte) error { return nil }))
	b.RequireConsumed("billing", "orders")

	require.NoError(t, consumeByPull(t.Context(), b.Broker, func([]*mq.Record) error { return nil }))
	b.RequireConsumed("archive", "orders")
}

func TestFilters(t *testing.T) {
	b := mqtest.New(t, nil)
	large250 := map[string]string{"amount": "250", "region": "eu"}
	send(t, b, mq.Message{Topic: "orders", Tag: "paid", Properties: large250}, mq.Message{Topic: "orders", Tag: "refunded"}, mq.Message{Topic: "orders"})
	payments := mq.Subscription{Topic: "orders", Filter: mq.Tags("paid || refunded")}
	large := mq.Subscription{Topic: "orders", Filter: mq.SQL("amount >= 100 AND region IN ('eu', 'uk')")}
	for i, sub := range []mq.Subscription{large, payments} {
		c, err := b.NewSimpleConsumer(t.Context(), fmt.Sprint("group-", i), sub, nil)
		require.NoError(t, err)
		deliveries, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 10})
		require.NoError(t, err)
		require.Len(t, deliveries, i+1)
	}
}

type order struct{ ID string }

var errRateLimited = errors.New("too many requests")

func billing(charge func(context.Context, order) error) mq.Handler {
	handle := func(ctx context.Context, d *mq.Delivery) error {
		var o order
		if err := json.Unmarshal(d.Body, &o); err != nil {
			return mq.DeadLetter(err) // no retry can mend this
		}
		err := charge(ctx, o)
		if errors.Is(err, errRateLimited) {
			return mq.Postpone(time.Minute) // not the message's fault, so it costs no attempt
		}
		return err
	}
	return handle
}

func explain(ctx context.Context, b *mq.Broker) error {
	for r, err := range b.FindByKey(ctx, "orders", "order-17") {
		if err != nil {
			return err
		}
		statuses, err := b.Status(ctx, "orders", r.ID)
		if err != nil {
			return err
		}
		for _, s := range statuses {
			fmt.Printf("%s: %v after %d failed attempts: %s\n", s.ConsumerGroup, s.State, s.Attempts, s.Reason)
		}
	}
	return nil
}

func TestFailingConsumerIsRepaired(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	_, err := b.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{
		MaxAttempts: 5,
		Backoff:     []time.Duration{time.Second, 10 * time.Second, 5 * time.Minute}, // the last wait repeats
	})
	require.NoError(t, err)
	send(t, b, mq.Message{Topic: "orders", Keys: []string{"order-17"}, Body: []byte("no JSON")}, mq.Message{Topic: "orders", Body: []byte("{}")})
	b.Drain("billing", "orders", billing(func(context.Context, order) error { return errRateLimited }))
	require.NoError(t, explain(ctx, b.Broker))

	moved, err := b.Redrive(ctx, "billing", nil) // nil selects all of the group's dead letters
	require.NoError(t, err)
	require.Equal(t, 1, moved)
	b.Advance(time.Minute)
	require.Equal(t, 2, b.Drain("billing", "orders", succeed))

	err = b.ResetOffset(ctx, "billing", "orders", mq.AtTime(b.Now().Add(-time.Hour)))
	require.NoError(t, err)
	require.Equal(t, 2, b.Drain("billing", "orders", succeed))
}

func TestGroupSkipsDuplicateContent(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	_, err := b.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{DedupWindow: time.Hour})
	require.NoError(t, err)
	m := mq.Message{Topic: "orders", Keys: []string{"order-17"}}
	send(t, b, m, m)
	require.Equal(t, 1, b.Drain("billing", "orders", succeed))
}

func TestDedupKey(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	p := b.NewProducer(nil)
	send(t, b, mq.Message{Topic: "payments", DedupKey: "charge/order-17"})
	sent, err := p.Send(ctx, mq.Message{Topic: "payments", DedupKey: "charge/order-17"})
	require.NoError(t, err)
	require.True(t, sent.Duplicate)
}

func mailOnce(dir string, sendMail func(context.Context, string) error, run func(mq.Handler)) error {
	guard, err := dedup.Open(dir, nil)
	if err != nil {
		return err
	}
	defer guard.Close()

	handle := func(ctx context.Context, d *mq.Delivery) error {
		orderID := string(d.Body)
		_, err := guard.Do(ctx, orderID, func(ctx context.Context) error { return sendMail(ctx, orderID) })
		return err
	}
	run(handle)
	return nil
}

func TestGuardSendsOneMail(t *testing.T) {
	b, mails := mqtest.New(t, &mqtest.Options{Chaos: 1}), 0
	send(t, b, mq.Message{Topic: "orders", Body: []byte("order-17")})
	count := func(context.Context, string) error {
		mails++
		return nil
	}
	require.NoError(t, mailOnce(t.TempDir(), count, func(h mq.Handler) { require.Equal(t, 2, b.Drain("mail", "orders", h)) }))
	require.Equal(t, 1, mails)
}

func TestSendOnAck(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, mq.Message{Topic: "orders", Body: []byte("order-17")})
	handle := func(_ context.Context, d *mq.Delivery) error {
		d.SendOnAck(mq.Message{Topic: "invoices", Body: d.Body})
		return nil
	}
	b.Drain("billing", "orders", handle)
	b.RequireSent(mq.Message{Topic: "invoices", Body: []byte("order-17")})
}

func placeOrder(ctx context.Context, b *mq.Broker, check mq.TxChecker, insertOrder func(context.Context, mq.TxID) error) error {
	event := []byte("order-17")
	p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: check})
	_, err := p.SendTx(ctx, func(ctx context.Context, tx mq.PendingTx) (mq.TxState, error) {
		// insertOrder inserts the order and the verdict "committed" for tx.ID, in one commit.
		if err := insertOrder(ctx, tx.ID); err != nil {
			return mq.TxUnknown, err // the checker will find out whether it was committed
		}
		return mq.TxCommit, nil
	}, mq.Message{Topic: "orders", Body: event})
	return err
}

func TestCheckerDecidesATransactionInDoubt(t *testing.T) {
	b := mqtest.New(t, nil)
	committed := func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxCommit, nil }
	timeOut := func(context.Context, mq.TxID) error { return context.DeadlineExceeded }
	require.ErrorIs(t, placeOrder(t.Context(), b.Broker, committed, timeOut), context.DeadlineExceeded)
	require.Empty(t, b.Sent("orders"))
	b.Advance(6 * time.Second)
	require.Len(t, b.Sent("orders"), 1)
}

func TestGroupThatSubscribesEarlyGetsWhatComesAfter(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	send := func() {
		_, err := b.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders"})
		require.NoError(t, err)
	}
	send()
	err := b.Subscribe(ctx, "audit", mq.Subscription{Topic: "orders", Start: mq.Latest()})
	require.NoError(t, err)
	send()
	backlog, err := b.Backlog(ctx, "audit", "orders")
	require.NoError(t, err)
	require.EqualValues(t, 1, backlog.Ready)
}
