package guides_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestChargeIsGivenUp(t *testing.T) {
	b := mqtest.New(t, nil)
	c, err := b.NewPushConsumer(t.Context(), "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	charge := func(context.Context, *mq.Delivery) error { return errors.New("the bank is down") }
	go func() { _ = c.Run(t.Context(), charge) }()

	paid := mq.Message{Topic: "orders", Body: []byte("paid")}
	if _, err := b.NewProducer(nil).Send(t.Context(), paid); err != nil {
		t.Fatal(err)
	}
	b.Advance(5 * time.Hour) // long enough for all 17 attempts
	b.RequireDeadLetter("billing", paid)
}

func TestChargeIsIdempotent(t *testing.T) {
	b := mqtest.New(t, &mqtest.Options{Chaos: 0.5})
	p := b.NewProducer(nil)
	for range 100 {
		if _, err := p.Send(t.Context(), mq.Message{Topic: "orders"}); err != nil {
			t.Fatal(err)
		}
	}
	total, charged := 0, map[mq.MessageID]bool{}
	b.Drain("billing", "orders", func(_ context.Context, d *mq.Delivery) error {
		if !charged[d.ID] { // the test fails without this
			charged[d.ID] = true
			total++
		}
		return nil
	})
	if total != 100 {
		t.Errorf("%d charges for 100 orders", total)
	}
}

func TestReminderComesAfterADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := mq.OpenStore(memstore.New(), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close()
		c, err := b.NewSimpleConsumer(t.Context(), "mail", mq.Subscription{Topic: "reminders"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		reminder := mq.Message{Topic: "reminders", Delay: 24 * time.Hour}
		if _, err := b.NewProducer(nil).Send(t.Context(), reminder); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Receive(t.Context(), nil); err != nil || time.Since(start) != 24*time.Hour {
			t.Fatal(err, time.Since(start))
		}
	})
}

func TestGatewayOnVirtualTime(t *testing.T) {
	startService := func(addr string) { require.Contains(t, addr, "127.0.0.1:") }
	b := mqtest.New(t, nil)
	addr := gatewaytest.Start(t, b.Broker, nil)
	startService(addr) // your production code, with addr as its name server or endpoint
	b.Advance(2 * time.Hour)
}
