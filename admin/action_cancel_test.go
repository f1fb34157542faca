package admin_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pocketmq/mq"
)

func TestCancelAndResults(t *testing.T) {
	r := newFixture(t, writes)
	r.Drain("shipping", "orders", ack)
	r.send(mq.Message{Topic: "orders"})
	of := "?topic=orders&id=" + string(r.Sent("orders")[0].ID)
	r.Drain("billing", "orders", func(_ context.Context, d *mq.Delivery) error {
		d.SetResult([]byte("<b>paid</b>"))
		return nil
	})
	assert.Contains(t, r.get("message"+of), `href="./cancel?`)

	assert.Contains(t, r.confirm("cancel"+of, nil), "The message is cancelled.")
	assert.Zero(t, r.Drain("shipping", "orders", ack))
	assert.Contains(t, r.get("message"+of), "&lt;b&gt;paid&lt;/b&gt;")
	assert.NotContains(t, r.get("message"+of), `href="./cancel?`)
}

func TestCancellingADelayedMessageSaysWhichAndReturnsToIt(t *testing.T) {
	r := newFixture(t, writes)
	r.Drain("billing", "orders", ack)
	target := "cancel?topic=orders&id=" + string(r.send(mq.Message{Topic: "orders", Keys: []string{"order-7"}, Body: []byte("remind"), Delay: time.Hour}))
	assert.Contains(t, r.read(target), "Topic orders Keys order-7 Body remind")
	assert.Contains(t, r.confirm(target, nil), "billing cancelled")
}
