package mq_test

import (
	"bytes"
	"context"
	"fmt"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// A handler that is running on a cancelled message learns of that through its context.
func ExampleBroker_Cancel() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	sent := must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "videos", Body: []byte("talk.mov")}))

	consumer := must(broker.NewPushConsumer(ctx, "encoder", mq.Subscription{Topic: "videos"}, nil))
	started, stopped := make(chan struct{}), make(chan error, 1)
	go consumer.Run(ctx, func(ctx context.Context, _ *mq.Delivery) error { //nolint:errcheck // It ends with the broker.
		close(started)
		<-ctx.Done()
		stopped <- context.Cause(ctx)
		return ctx.Err()
	})

	<-started
	check(broker.Cancel(ctx, "videos", sent.ID))
	fmt.Println(<-stopped)
	fmt.Println(must(broker.Await(ctx, "encoder", "videos", sent.ID)).State)
	// Output:
	// the message has been cancelled
	// cancelled
}

// The sender of a message can wait for what its consumer makes of it.
func ExampleBroker_Await() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	consumer := must(broker.NewPushConsumer(ctx, "shouter", mq.Subscription{Topic: "words"}, nil))
	go consumer.Run(ctx, func(_ context.Context, d *mq.Delivery) error { //nolint:errcheck // It ends with the broker.
		d.SetResult(bytes.ToUpper(d.Body))
		return nil
	})

	sent := must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "words", Body: []byte("hello")}))
	result := must(broker.Await(ctx, "shouter", "words", sent.ID))
	fmt.Println(result.State, string(result.Body))
	// Output: committed HELLO
}
