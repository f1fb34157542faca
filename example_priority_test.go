package mq_test

import (
	"context"
	"fmt"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// Priority decides first, then the tenants' turns, then age.
func ExampleMessage_priorityAndTenant() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).SendBatch(ctx, []mq.Message{
		{Topic: "mail", Tenant: "big", Body: []byte("newsletter 1")},
		{Topic: "mail", Tenant: "big", Body: []byte("newsletter 2")},
		{Topic: "mail", Tenant: "small", Body: []byte("invoice")},
		{Topic: "mail", Priority: 9, Body: []byte("password reset")},
	}))

	consumer := must(broker.NewSimpleConsumer(ctx, "mailer", mq.Subscription{Topic: "mail"}, nil))
	for _, d := range must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10})) {
		fmt.Println(string(d.Body))
	}
	// Output:
	// password reset
	// newsletter 1
	// invoice
	// newsletter 2
}

// A tenant that is at its limit waits, and the others go past it.
func ExampleConsumerGroupConfig_tenantConcurrency() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.DeclareConsumerGroup(ctx, "exporter", &mq.ConsumerGroupConfig{TenantConcurrency: 1}))
	for _, tenant := range []string{"big", "big", "big", "small"} {
		must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "exports", Tenant: tenant}))
	}

	consumer := must(broker.NewSimpleConsumer(ctx, "exporter", mq.Subscription{Topic: "exports"}, nil))
	for _, d := range must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10})) {
		fmt.Println(d.Tenant)
	}
	// Output:
	// big
	// small
}
