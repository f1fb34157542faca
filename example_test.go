package mq_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// must and check stand in for the error handling of a real program.
func must[T any](result T, err error) T {
	check(err)
	return result
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A message outlives the broker that it was sent to.
func ExampleOpen() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "orders"))
	defer os.RemoveAll(dir)

	broker := must(mq.Open(dir, nil))
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 17")}))
	check(broker.Close())

	broker = must(mq.Open(dir, nil))
	defer broker.Close()
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	for _, d := range must(consumer.Receive(ctx, nil)) {
		fmt.Println(string(d.Body))
		check(consumer.Ack(ctx, d))
	}
	// Output: order 17
}

// A broker in memory suits tests.
func ExampleOpenStore() {
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()

	sent := must(broker.NewProducer(nil).Send(context.Background(), mq.Message{Topic: "orders"}))
	fmt.Println("offset", sent.Offset)
	// Output: offset 0
}

func ExampleBroker_DeclareTopic() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()

	orders := must(broker.DeclareTopic(ctx, "orders", &mq.TopicConfig{Queues: 8}))
	fmt.Println(orders.Config.Queues, orders.Config.Retention)

	// Zero fields stay as they are.
	orders = must(broker.DeclareTopic(ctx, "orders", &mq.TopicConfig{Retention: time.Hour}))
	fmt.Println(orders.Config.Queues, orders.Config.Retention)
	// Output:
	// 8 72h0m0s
	// 8 1h0m0s
}

func ExampleProducer_SendBatch() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()

	// Both are stored, or neither.
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{
		{Topic: "orders", Body: []byte("order 17")},
		{Topic: "emails", Body: []byte("thank you for order 17")},
	}))
	for _, t := range must(broker.Topics(ctx)) {
		fmt.Println(t.Name)
	}
	// Output:
	// emails
	// orders
}

func ExampleProducerOptions_selectQueue() {
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()

	producer := broker.NewProducer(&mq.ProducerOptions{SelectQueue: func(m *mq.Message, queues int) int {
		if m.Tag == "bulk" {
			return queues - 1
		}
		return 0
	}})
	for _, tag := range []string{"bulk", "retail", "bulk"} {
		sent := must(producer.Send(context.Background(), mq.Message{Topic: "orders", Tag: tag}))
		fmt.Println(tag, "queue", sent.QueueID, "offset", sent.Offset)
	}
	// Output:
	// bulk queue 3 offset 0
	// retail queue 0 offset 0
	// bulk queue 3 offset 1
}

func ExampleBroker_Backlog() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{{Topic: "orders"}, {Topic: "orders"}, {Topic: "orders"}}))
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	must(consumer.Receive(ctx, nil))

	backlog := must(broker.Backlog(ctx, "billing", "orders"))
	fmt.Println(backlog.Ready, "ready,", backlog.InFlight, "in flight")
	// Output: 2 ready, 1 in flight
}

// The names of settings are those that the command line takes.
func ExampleTopicType_String() {
	fmt.Println(mq.FIFO, mq.DropOldestWhenFull, mq.ReadOnly, mq.OrderByQueue, mq.HoldGroup, mq.FlushAsync)
	// Output: fifo drop-oldest read-only queue hold async
}
