package mq_test

import (
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// With a DedupKey, a send is safe to repeat.
func ExampleMessage_dedupKey() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	producer := broker.NewProducer(nil)

	m := mq.Message{Topic: "payments", Body: []byte("charge order 17"), DedupKey: "charge-17"}
	first, second := must(producer.Send(ctx, m)), must(producer.Send(ctx, m))
	fmt.Println(first.Duplicate, second.Duplicate, first.ID == second.ID)
	// Output: false true true
}

// A group with a DedupWindow skips copies of what it has acked.
func ExampleConsumerGroupConfig_dedupWindow() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{DedupWindow: time.Hour}))
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))

	for _, order := range []string{"17", "17", "18"} {
		must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Keys: []string{order}}))
		for _, d := range must(consumer.Receive(ctx, &mq.ReceiveOptions{Wait: -1})) {
			fmt.Println("order", d.Keys[0])
			check(consumer.Ack(ctx, d))
		}
	}
	// Output:
	// order 17
	// order 18
}
