// Shop stands for a user's program. It sends a message to the broker in a directory, and consumes it.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/pocketmq/mq"
)

func main() {
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) error {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	b, err := mq.Open(dir, nil)
	if err != nil {
		return err
	}
	defer b.Close()
	if _, err := b.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Group: "order-42", Body: []byte("paid")}); err != nil {
		return err
	}
	c, err := b.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		return err
	}
	return c.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
		fmt.Printf("billing got %s\n", d.Body)
		stop()
		return nil
	})
}
