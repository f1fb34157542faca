package mqtest_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func ExampleBroker_Advance() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()
	b, ctx := mqtest.New(t, nil), context.Background()
	if _, err := b.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("paid")}); err != nil {
		t.Fatalf("%v", err)
	}
	c, err := b.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		t.Fatalf("%v", err)
	}
	go func() {
		_ = c.Run(ctx, func(context.Context, *mq.Delivery) error { return errors.New("the bank is down") })
	}()

	b.Advance(5 * time.Hour)
	dead := b.RequireDeadLetter("billing", mq.Message{Body: []byte("paid")}).Dead
	fmt.Println(dead.Attempts, dead.Reason)
	// Output:
	// 17 the bank is down
}

func ExampleBroker_Drain() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()
	b, ctx := mqtest.New(t, nil), context.Background()
	if _, err := b.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Delay: time.Hour}); err != nil {
		t.Fatalf("%v", err)
	}
	handler := func(context.Context, *mq.Delivery) error { return nil }

	fmt.Println(b.Drain("billing", "orders", handler))
	b.Advance(time.Hour)
	fmt.Println(b.Drain("billing", "orders", handler))
	// Output:
	// 0
	// 1
}

func ExampleBroker_LoseSendReply() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()
	b, ctx := mqtest.New(t, nil), context.Background()

	b.LoseSendReply("orders")
	_, err := b.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders"})
	fmt.Println(errors.Is(err, mq.ErrOutcomeUnknown), len(b.Sent("orders")))
	// Output:
	// true 1
}

func ExampleBroker_Restart() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()
	b, ctx := mqtest.New(t, nil), context.Background()
	if _, err := b.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("paid")}); err != nil {
		t.Fatalf("%v", err)
	}
	c, err := b.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		t.Fatalf("%v", err)
	}
	ds, err := c.Receive(ctx, nil)
	if err != nil {
		t.Fatalf("%v", err)
	}

	b.Restart()
	fmt.Println(c.Ack(ctx, ds...))
	// Output:
	// <nil>
}

func ExampleOptions_chaos() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()
	b, ctx := mqtest.New(t, &mqtest.Options{Chaos: 1}), context.Background()
	if _, err := b.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("paid")}); err != nil {
		t.Fatalf("%v", err)
	}

	charges := 0
	b.Drain("billing", "orders", func(context.Context, *mq.Delivery) error {
		charges++ // not idempotent
		return nil
	})
	fmt.Println(charges, "charges for one order")
	// Output:
	// 2 charges for one order
}

func ExampleOptions_strict() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()
	b, ctx := mqtest.New(t, &mqtest.Options{Strict: true}), context.Background()

	_, err := b.NewProducer(nil).Send(ctx, mq.Message{Topic: "undeclared", Body: []byte("paid")})
	fmt.Println(errors.Is(err, mq.ErrNotFound))
	// Output:
	// true
}
