package mq_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

func ExampleFullPolicy() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareTopic(ctx, "frames", &mq.TopicConfig{MaxBytes: 2500}))
	producer, frame := broker.NewProducer(nil), mq.Message{Topic: "frames", Body: make([]byte, 1000)}
	must(producer.Send(ctx, frame))
	must(producer.Send(ctx, frame))
	_, err := producer.Send(ctx, frame)
	fmt.Println("full:", errors.Is(err, mq.ErrFull))

	must(broker.DeclareTopic(ctx, "frames", &mq.TopicConfig{WhenFull: mq.DropOldestWhenFull}))
	must(producer.Send(ctx, frame))
	fmt.Println("dropped:", must(broker.Stats(ctx)).Topics[0].Dropped)
	// Output:
	// full: true
	// dropped: 1
}

func ExamplePerm() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareTopic(ctx, "orders", &mq.TopicConfig{Perm: mq.ReadOnly}))

	_, err := broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders"})
	fmt.Println("denied:", errors.Is(err, mq.ErrDenied))
	// Output: denied: true
}

func ExampleTopicType() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareTopic(ctx, "orders", &mq.TopicConfig{Type: mq.FIFO}))

	for _, group := range []mq.MessageGroup{"order 17", ""} {
		_, err := broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Group: group})
		fmt.Printf("group %q refused: %t\n", group, errors.Is(err, mq.ErrInvalid))
	}
	// Output:
	// group "order 17" refused: false
	// group "" refused: true
}
