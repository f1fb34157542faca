package mqpubsub_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"gocloud.dev/pubsub"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqpubsub"
	"github.com/pocketmq/mq/storage/memstore"
)

func sendAndReceive(ctx context.Context) (err error) {
	topic, err := pubsub.OpenTopic(ctx, "pocketmq://orders?dir=data")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, topic.Shutdown(context.Background())) }()
	sub, err := pubsub.OpenSubscription(ctx, "pocketmq://billing?topic=orders&dir=data")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sub.Shutdown(context.Background())) }()

	if err := topic.Send(ctx, &pubsub.Message{Body: []byte("order 42")}); err != nil {
		return err
	}
	m, err := sub.Receive(ctx)
	if err != nil {
		return err
	}
	fmt.Println(string(m.Body))
	m.Ack()
	return nil
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	home, err := os.Getwd()
	check(err)
	scratch, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(scratch)
	check(os.Chdir(scratch))
	defer func() { check(os.Chdir(home)) }()

	check(sendAndReceive(context.Background()))
	// Output: order 42
}

func ExampleOpenSubscription() {
	ctx := context.Background()
	b, err := mq.OpenStore(memstore.New(), nil)
	check(err)
	defer b.Close()
	topic := mqpubsub.OpenTopic(b, "orders")
	defer func() { check(topic.Shutdown(ctx)) }()
	sub, err := mqpubsub.OpenSubscription(ctx, b, "billing", mq.Subscription{Topic: "orders", Filter: mq.Tags("paid")}, nil)
	check(err)
	defer func() { check(sub.Shutdown(ctx)) }()

	err = topic.Send(ctx, &pubsub.Message{
		Body: []byte("order 42"),
		BeforeSend: func(as func(any) bool) error {
			var m *mq.Message
			if as(&m) { // false with another driver
				m.Tag, m.Group, m.DedupKey = "paid", "order-42", "order-42-paid"
			}
			return nil
		},
	})
	check(err)

	m, err := sub.Receive(ctx)
	check(err)
	var d *mq.Delivery
	if m.As(&d) {
		fmt.Println(d.Group, "attempt", d.Attempt)
	}
	m.Ack()
	// Output: order-42 attempt 1
}
