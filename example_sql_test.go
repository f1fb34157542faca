package mq_test

import (
	"context"
	"fmt"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

func ExampleSQL() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	for _, amount := range []string{"40", "250"} {
		must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Tag: "paid", Properties: map[string]string{"amount": amount}}))
	}

	large := mq.Subscription{Topic: "orders", Filter: mq.SQL("TAGS = 'paid' AND amount > 100")}
	consumer := must(broker.NewSimpleConsumer(ctx, "audit", large, nil))
	for _, d := range must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10})) {
		fmt.Println(d.Properties["amount"])
	}
	// Output: 250
}
