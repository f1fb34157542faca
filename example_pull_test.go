package mq_test

import (
	"context"
	"fmt"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

func ExamplePullConsumer() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareTopic(ctx, "clicks", &mq.TopicConfig{Queues: 1}))
	for _, page := range []string{"/home", "/cart"} {
		must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "clicks", Body: []byte(page)}))
	}

	consumer := must(broker.NewPullConsumer(ctx, "analytics", mq.Subscription{Topic: "clicks"}, nil))
	defer consumer.Close()
	for _, r := range must(consumer.Poll(ctx, nil)) {
		fmt.Println(r.Offset, string(r.Body))
	}
	check(consumer.CommitPolled(ctx))
	fmt.Printf("%+v\n", must(consumer.Assignment(ctx)))

	check(consumer.Seek(ctx, mq.AtOffset(0, 1)))
	fmt.Println("again:", string(must(consumer.Poll(ctx, nil))[0].Body))
	// Output:
	// 0 /home
	// 1 /cart
	// [{ID:0 Committed:2 Polled:2}]
	// again: /cart
}

// Each broadcast consumer gets every message that is sent after it was made.
func ExamplePushOptions_broadcast() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	var caches []*mq.PushConsumer
	for range 2 {
		caches = append(caches, must(broker.NewPushConsumer(ctx, "caches", mq.Subscription{Topic: "prices"}, &mq.PushOptions{Broadcast: true})))
	}
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "prices", Body: []byte("tea")}))

	for i, cache := range caches {
		running, stop := context.WithCancel(ctx)
		check(cache.Run(running, func(_ context.Context, d *mq.Delivery) error {
			fmt.Println("cache", i, "forgets", string(d.Body))
			stop()
			return nil
		}))
		stop()
	}
	// Output:
	// cache 0 forgets tea
	// cache 1 forgets tea
}
