// Quickstart is the README's program. It sends one message and consumes it, with a broker in the directory "data".
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/pocketmq/mq"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	b, err := mq.Open("data", nil)
	if err != nil {
		return err
	}
	defer b.Close()

	// Once Send returns, the message is on the disk. Messages with the same Group are delivered in order.
	m := mq.Message{Topic: "orders", Group: "order-42", Body: []byte("paid")}
	if _, err := b.NewProducer(nil).Send(ctx, m); err != nil {
		return err
	}

	c, err := b.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	return c.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
		fmt.Printf("%s was %s\n", d.Group, d.Body)
		stop()     // a service would keep running
		return nil // nil acks the message, and an error has it retried
	})
}
