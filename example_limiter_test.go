package mq_test

import (
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// A send waits for its turn, or until its context ends.
func ExampleProducerOptions_rateLimit() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	hourly := broker.NewProducer(&mq.ProducerOptions{RateLimit: 1.0 / 3600})
	must(hourly.Send(ctx, mq.Message{Topic: "reports"}))

	ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	_, err := hourly.Send(ctx, mq.Message{Topic: "reports"})
	fmt.Println(err)
	// Output: mq: send: context deadline exceeded
}
