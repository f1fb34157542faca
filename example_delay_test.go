package mq_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// Until it is due, a delayed message can be recalled or given a new time.
func ExampleProducer_Recall() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	producer := broker.NewProducer(nil)
	cancelOrder := must(producer.Send(ctx, mq.Message{Topic: "timers", Body: []byte("cancel order 17"), Delay: 30 * time.Minute}))
	askForReview := must(producer.Send(ctx, mq.Message{Topic: "timers", Body: []byte("ask for a review"), Delay: 72 * time.Hour}))

	check(producer.Recall(ctx, "timers", cancelOrder.ID)) // it was paid in time
	check(producer.Reschedule(ctx, "timers", askForReview.ID, time.Now().Add(time.Millisecond)))

	consumer := must(broker.NewSimpleConsumer(ctx, "shop", mq.Subscription{Topic: "timers"}, nil))
	for _, d := range must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10})) {
		fmt.Println(string(d.Body))
	}
	fmt.Println("too late:", errors.Is(producer.Recall(ctx, "timers", askForReview.ID), mq.ErrConflict))
	// Output:
	// ask for a review
	// too late: true
}

func ExampleDelayLevel() {
	fmt.Println(mq.DelayLevel(3), mq.DelayLevel(16))
	// Output: 10s 30m0s
}
