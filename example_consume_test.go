package mq_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

func ExamplePushConsumer() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 17")}))

	consumer := must(broker.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	check(consumer.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
		fmt.Println("billed", string(d.Body))
		stop()     // a service would run on until it shuts down
		return nil // acks the message
	}))
	// Output: billed order 17
}

func ExamplePushConsumer_RunBatch() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{
		{Topic: "clicks", Body: []byte("/home")},
		{Topic: "clicks"},
		{Topic: "clicks", Body: []byte("/cart")},
	}))

	consumer := must(broker.NewPushConsumer(ctx, "analytics", mq.Subscription{Topic: "clicks"}, nil))
	check(consumer.RunBatch(ctx, func(_ context.Context, ds []*mq.Delivery) error {
		defer stop() // a service would run on until it shuts down
		var pages []string
		failed := mq.BatchError{}
		for i, d := range ds {
			if len(d.Body) == 0 {
				failed[i] = mq.DeadLetter(errors.New("the click has no page"))
				continue
			}
			pages = append(pages, string(d.Body))
		}
		fmt.Println("inserted", pages, "and gave up on", len(failed))
		return failed // the others are acked
	}, &mq.BatchOptions{Max: 500, Linger: 10 * time.Millisecond}))
	// Output: inserted [/home /cart] and gave up on 1
}

func ExampleSimpleConsumer() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{
		{Topic: "orders", Body: []byte("order 17")},
		{Topic: "orders", Body: []byte("order 18")},
	}))

	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	defer consumer.Close()
	deliveries := must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10, Invisible: time.Minute, Wait: time.Second}))
	for _, d := range deliveries {
		fmt.Println("billed", string(d.Body))
	}
	check(consumer.Ack(ctx, deliveries...))
	// Output:
	// billed order 17
	// billed order 18
}

func ExampleSimpleConsumer_NackBatch() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{{Topic: "orders"}, {Topic: "orders"}}))

	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	defer consumer.Close()
	deliveries := must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10}))
	check(consumer.NackBatch(ctx, deliveries, errors.New("the bank is down")))
	fmt.Println("retrying:", must(broker.Backlog(ctx, "billing", "orders")).Retrying)
	// Output: retrying: 2
}

// The group gets all that is sent from now on, however late its first consumer comes.
func ExampleBroker_Subscribe() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	producer := broker.NewProducer(nil)
	must(producer.Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 17")}))

	check(broker.Subscribe(ctx, "audit", mq.Subscription{Topic: "orders", Start: mq.Latest()}))
	must(producer.Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 18")}))
	fmt.Println("waiting:", must(broker.Backlog(ctx, "audit", "orders")).Ready)
	// Output: waiting: 1
}

// A message waits for the earlier ones of its own group, and for no other.
func ExampleMessageGroup() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{
		{Topic: "orders", Group: "order-17", Body: []byte("created")},
		{Topic: "orders", Group: "order-17", Body: []byte("paid")},
		{Topic: "orders", Group: "order-18", Body: []byte("created")},
	}))

	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	for round := range 2 {
		for _, d := range must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10})) {
			fmt.Println("round", round, d.Group, string(d.Body))
			check(consumer.Ack(ctx, d))
		}
	}
	// Output:
	// round 0 order-17 created
	// round 0 order-18 created
	// round 1 order-17 paid
}

func ExampleTags() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	producer := broker.NewProducer(nil)
	for _, tag := range []string{"created", "paid", "shipped", "refunded"} {
		must(producer.Send(ctx, mq.Message{Topic: "orders", Tag: tag}))
	}

	payments := mq.Subscription{Topic: "orders", Filter: mq.Tags("paid || refunded")}
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", payments, nil))
	for _, d := range must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10})) {
		fmt.Println(d.Tag)
		check(consumer.Ack(ctx, d))
	}
	// Output:
	// paid
	// refunded
}

// A message is retried after each failure, and becomes a dead letter after its last attempt.
func ExampleDeadLetterTopic() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{
		MaxAttempts: 3,
		Backoff:     []time.Duration{time.Millisecond},
	}))
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 17")}))

	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	for range 3 {
		d := must(consumer.Receive(ctx, nil))[0]
		fmt.Println("attempt", d.Attempt)
		check(consumer.Nack(ctx, d, errors.New("card declined")))
	}

	support := must(broker.NewSimpleConsumer(ctx, "support", mq.Subscription{Topic: mq.DeadLetterTopic("billing")}, nil))
	d := must(support.Receive(ctx, nil))[0]
	fmt.Printf("%s from %s: %s\n", d.Body, d.Dead.Topic, d.Dead.Reason)
	// Output:
	// attempt 1
	// attempt 2
	// attempt 3
	// order 17 from orders: card declined
}

func ExamplePostpone() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders"}))

	inStock := false
	consumer := must(broker.NewPushConsumer(ctx, "shipping", mq.Subscription{Topic: "orders"}, nil))
	check(consumer.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
		if !inStock {
			fmt.Println("out of stock on attempt", d.Attempt)
			inStock = true
			return mq.Postpone(time.Millisecond)
		}
		fmt.Println("shipped on attempt", d.Attempt)
		stop()
		return nil
	}))
	// Output:
	// out of stock on attempt 1
	// shipped on attempt 1
}

// A handler that ignores its context holds up neither its message nor its consumer.
func ExamplePushOptions_handlerTimeout() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareConsumerGroup(ctx, "mailer", &mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Millisecond}}))
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "mail", Body: []byte("welcome")}))

	hung := make(chan struct{})
	defer close(hung)
	opts := &mq.PushOptions{Concurrency: 1, HandlerTimeout: 50 * time.Millisecond, DrainTimeout: time.Millisecond}
	consumer := must(broker.NewPushConsumer(ctx, "mailer", mq.Subscription{Topic: "mail"}, opts))
	err := consumer.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
		if d.Attempt == 1 {
			<-hung
			return nil
		}
		fmt.Println("sent", string(d.Body), "at attempt", d.Attempt)
		stop()
		return nil
	})
	fmt.Println("a handler still runs:", errors.Is(err, mq.ErrOutcomeUnknown))
	// Output:
	// sent welcome at attempt 2
	// a handler still runs: true
}
