// Quickstart sends three messages, closes the broker, opens it again and consumes them in order.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/pocketmq/mq"
)

func main() {
	dir, err := os.MkdirTemp("", "pocketmq-quickstart")
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	err = send(ctx, dir)
	if err == nil {
		err = consume(ctx, dir)
	}
	err = errors.Join(err, os.RemoveAll(dir))
	if err != nil {
		log.Fatal(err)
	}
}

func send(ctx context.Context, dir string) error {
	b, err := mq.Open(dir, nil)
	if err != nil {
		return err
	}
	defer b.Close()

	p := b.NewProducer(nil)
	for _, event := range []string{"created", "paid", "shipped"} {
		// Messages of one group are delivered in order. Once Send returns, the message is on the disk.
		sent, err := p.Send(ctx, mq.Message{Topic: "orders", Group: "order-42", Body: []byte(event)})
		if err != nil {
			return err
		}
		fmt.Printf("sent %q to queue %d, offset %d\n", event, sent.QueueID, sent.Offset)
	}
	return nil
}

func consume(ctx context.Context, dir string) error {
	b, err := mq.Open(dir, nil)
	if err != nil {
		return err
	}
	defer b.Close()
	fmt.Println("reopened the broker")

	c, err := b.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return c.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
		fmt.Printf("%s was %s\n", d.Group, d.Body)
		if string(d.Body) == "shipped" {
			stop()
		}
		return nil // acks the message; an error would retry it
	})
}
