package mq_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// A backup is a broker's directory like any other.
func ExampleBroker_Backup() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 17")}))

	dir := must(os.MkdirTemp("", "backup"))
	defer os.RemoveAll(dir)
	check(broker.Backup(ctx, dir))

	restored := must(mq.Open(dir, nil))
	defer restored.Close()
	consumer := must(restored.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	fmt.Println(string(must(consumer.Receive(ctx, nil))[0].Body))
	// Output: order 17
}

func ExampleBroker_Verify() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{{Topic: "orders"}, {Topic: "orders"}, {Topic: "reminders", Delay: time.Hour}}))

	found := must(broker.Verify(ctx)) // a flaw would be an mq.ErrCorrupt
	fmt.Printf("%d topics, %d messages, %d delayed\n", found.Topics, found.Messages, found.Delayed)
	// Output: 2 topics, 2 messages, 1 delayed
}
