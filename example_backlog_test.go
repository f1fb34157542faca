package mq_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// With HoldGroup, the messages behind a dead letter wait until it has been redriven and acked.
func ExampleBroker_Redrive() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{MaxAttempts: 1, OnExhausted: mq.HoldGroup}))
	for _, step := range []string{"charge", "refund"} {
		must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Group: "order 17", Body: []byte(step)}))
	}
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	check(consumer.Nack(ctx, must(consumer.Receive(ctx, nil))[0], errors.New("the bank is down")))
	fmt.Println("ready:", len(must(consumer.Receive(ctx, &mq.ReceiveOptions{Wait: -1}))))

	fmt.Println("redriven:", must(broker.Redrive(ctx, "billing", nil)))
	for range 2 {
		d := must(consumer.Receive(ctx, nil))[0]
		fmt.Println(string(d.Body))
		check(consumer.Ack(ctx, d))
	}
	// Output:
	// ready: 0
	// redriven: 1
	// charge
	// refund
}

func ExampleBroker_Purge() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	for _, tag := range []string{"test", "paid", "test"} {
		must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Tag: tag}))
	}

	fmt.Println("purged:", must(broker.Purge(ctx, "orders", &mq.PurgeOptions{Filter: mq.Tags("test")})))
	for r, err := range broker.Browse(ctx, "orders", nil) {
		check(err)
		fmt.Println("left:", r.Tag)
	}
	// Output:
	// purged: 2
	// left: paid
}

func ExampleBroker_ResetOffset() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 17")}))
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	check(consumer.Ack(ctx, must(consumer.Receive(ctx, nil))...))

	check(broker.ResetOffset(ctx, "billing", "orders", mq.AtTime(time.Now().Add(-time.Hour))))
	fmt.Println("replayed", string(must(consumer.Receive(ctx, nil))[0].Body))
	// Output: replayed order 17
}

func ExampleBroker_Pause() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 17")}))
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	noWait := &mq.ReceiveOptions{Wait: -1}

	check(broker.Pause(ctx, "billing", "orders"))
	fmt.Println("paused:", len(must(consumer.Receive(ctx, noWait))))
	check(broker.Resume(ctx, "billing", "orders"))
	fmt.Println("resumed:", len(must(consumer.Receive(ctx, noWait))))
	// Output:
	// paused: 0
	// resumed: 1
}

func ExampleBroker_Stats() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{{Topic: "orders"}, {Topic: "orders"}, {Topic: "orders", Delay: time.Hour}}))
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	check(consumer.Ack(ctx, must(consumer.Receive(ctx, nil))...))

	stats := must(broker.Stats(ctx))
	for _, t := range stats.Topics {
		fmt.Printf("%s: %d in its queues, %d delayed\n", t.Name, t.Messages, t.Delayed)
	}
	for _, s := range stats.Subscriptions {
		fmt.Printf("%s: %d acked, %d ready\n", s.ConsumerGroup, s.Acked, s.Backlog.Ready)
	}
	// Output:
	// orders: 2 in its queues, 1 delayed
	// billing: 1 acked, 1 ready
}

func ExampleBacklogAlert() {
	alerts := make(chan mq.BacklogAlert, 1)
	broker := must(mq.OpenStore(memstore.New(), &mq.Options{
		BacklogAlert:   100,
		OnBacklogAlert: func(a mq.BacklogAlert) { alerts <- a },
		Logger:         slog.New(slog.DiscardHandler),
	}))
	defer broker.Close()
	must(broker.NewProducer(nil).SendBatch(context.Background(), slices.Repeat([]mq.Message{{Topic: "orders", Group: "shop 3"}}, 120)))

	alert := <-alerts
	fmt.Println(alert.Messages, "messages wait in a queue of", alert.Topic)
	// Output: 120 messages wait in a queue of orders
}

func ExampleBroker_BlockedGroups() {
	ctx := context.Background()
	b := must(mq.OpenStore(memstore.New(), nil))
	defer b.Close()
	must(b.NewProducer(nil).SendBatch(ctx, []mq.Message{{Topic: "hooks", Group: "acme"}, {Topic: "hooks", Group: "acme"}}))

	c := must(b.NewSimpleConsumer(ctx, "dispatch", mq.Subscription{Topic: "hooks"}, nil))
	ds := must(c.Receive(ctx, &mq.ReceiveOptions{Max: 10}))
	check(c.Nack(ctx, ds[0], fmt.Errorf("HTTP %d", 503)))

	for g, err := range b.BlockedGroups(ctx, "dispatch", "hooks") {
		check(err)
		fmt.Printf("%s has %d waiting: %s after %s\n", g.Group, g.Messages, g.Status.State, g.Status.Reason)
	}
	// Output: acme has 2 waiting: retrying after HTTP 503
}

func ExampleBroker_BacklogByTenant() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	check(broker.Subscribe(ctx, "mailer", mq.Subscription{Topic: "mail"}))
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{
		{Topic: "mail", Tenant: "acme"},
		{Topic: "mail", Tenant: "acme", Priority: 9},
		{Topic: "mail", Tenant: "zenith"},
	}))

	for _, t := range must(broker.BacklogByTenant(ctx, "mailer", "mail")).Tenants {
		fmt.Printf("%s: %d waiting, %d urgent\n", t.Tenant, t.Messages, t.ByPriority[9])
	}
	// Output:
	// acme: 2 waiting, 1 urgent
	// zenith: 1 waiting, 0 urgent
}
