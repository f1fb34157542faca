package mq_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

func ExampleBroker_Browse() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	for _, body := range []string{"order 17", "order 18"} {
		must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte(body)}))
	}

	for r, err := range broker.Browse(ctx, "orders", &mq.BrowseOptions{Newest: true}) {
		check(err)
		fmt.Println(string(r.Body))
	}
	// Output:
	// order 18
	// order 17
}

// What became of order 17?
func ExampleBroker_FindByKey() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Tag: "paid", Keys: []string{"order-17"}}))
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	check(consumer.Nack(ctx, must(consumer.Receive(ctx, nil))[0], errors.New("card declined")))

	for r, err := range broker.FindByKey(ctx, "orders", "order-17") {
		check(err)
		for _, s := range must(broker.Status(ctx, "orders", r.ID)) {
			fmt.Printf("%s: %s is %v after %q\n", r.Tag, s.ConsumerGroup, s.State, s.Reason)
		}
	}
	// Output: paid: billing is retrying after "card declined"
}

func ExampleBroker_Trace() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareTopic(ctx, "orders", &mq.TopicConfig{Trace: true}))
	sent := must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 17")}))
	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	check(consumer.Ack(ctx, must(consumer.Receive(ctx, nil))...))

	fmt.Println(string(must(broker.FindByID(ctx, "orders", sent.ID)).Body))
	for _, event := range must(broker.Trace(ctx, "orders", sent.ID)) {
		fmt.Println(event.Kind)
	}
	// Output:
	// order 17
	// stored
	// delivered
	// acked
}
