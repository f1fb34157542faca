package mq_test

import (
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// A schedule is declared at each start-up, and sends its message at each tick.
func ExampleBroker_DeclareSchedule() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()

	s := must(broker.DeclareSchedule(ctx, "weekly-report", mq.ScheduleConfig{
		Cron: "0 9 * * mon", Zone: "Europe/Berlin",
		Message: mq.Message{Topic: "reports", Body: []byte("sales"), DedupMode: mq.DedupUntilDone},
	}))
	fmt.Println(s.Next.In(must(time.LoadLocation("Europe/Berlin"))).Format("Monday 15:04"))

	for range 2 { // The second finds the first unfinished.
		fmt.Println("skipped:", must(broker.RunSchedule(ctx, "weekly-report")).Duplicate)
	}
	// Output:
	// Monday 09:00
	// skipped: false
	// skipped: true
}

// ScheduleStats is cheap enough for a health check.
func ExampleBroker_ScheduleStats() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareSchedule(ctx, "nightly", mq.ScheduleConfig{Cron: "@daily", Message: mq.Message{Topic: "reports"}}))

	for _, s := range must(broker.ScheduleStats(ctx)) {
		fmt.Println(s.Name, "sends to", s.Topic, "and is healthy:", s.Problem == "")
	}
	// Output: nightly sends to reports and is healthy: true
}

// With DedupUntilDone, a key has one unfinished message at a time.
func ExampleMessage_dedupUntilDone() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	producer := broker.NewProducer(nil)
	consumer := must(broker.NewSimpleConsumer(ctx, "syncing", mq.Subscription{Topic: "syncs"}, nil))

	m := mq.Message{Topic: "syncs", DedupKey: "account-7", DedupMode: mq.DedupUntilDone}
	must(producer.Send(ctx, m))
	fmt.Println("duplicate:", must(producer.Send(ctx, m)).Duplicate)
	check(consumer.Ack(ctx, must(consumer.Receive(ctx, nil))...))
	fmt.Println("duplicate:", must(producer.Send(ctx, m)).Duplicate)
	// Output:
	// duplicate: true
	// duplicate: false
}

// With DedupReplace, a burst of changes leaves one delayed message.
func ExampleMessage_dedupReplace() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	producer := broker.NewProducer(nil)

	for _, version := range []string{"v1", "v2", "v3"} {
		must(producer.Send(ctx, mq.Message{Topic: "reindex", Body: []byte(version), Delay: time.Minute, DedupKey: "doc-7", DedupMode: mq.DedupReplace}))
	}
	for r, err := range broker.Browse(ctx, "reindex", &mq.BrowseOptions{Delayed: true}) {
		check(err)
		fmt.Println(string(r.Body))
	}
	// Output: v3
}
