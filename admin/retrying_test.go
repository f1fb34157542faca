package admin_test

import (
	"context"
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAFailingGroupLeadsToItsErrors(t *testing.T) {
	r := newFixture(t, nil)
	c, err := r.NewPushConsumer(t.Context(), "shop/billing", mq.Subscription{Topic: "orders"}, nil)
	require.NoError(t, err)
	mended := r.Now().Add(time.Second)
	go func() {
		_ = c.Run(t.Context(), func(context.Context, *mq.Delivery) error {
			if r.Now().Before(mended) {
				return errors.New("<b>declined</b>\x1b")
			}
			return nil
		})
	}()
	r.send(orders(30, mq.Message{Topic: "orders"})...)
	r.WaitIdle()

	require.NotContains(t, r.read(""), "All clear")
	require.Contains(t, r.read("groups"), "shop/billing failing")
	toErrors := captures(regexp.MustCompile(`<li [^>]*><a href="([^"]+)`), r.get("alerts"))
	require.Len(t, toErrors, 1)
	require.Contains(t, r.read(toErrors[0]), `order-000, all in orders retrying ends in 10s <b>declined</b>\x1b 1`)
	require.Contains(t, r.read(captures(nextLink, r.get(toErrors[0]))[0]), "order-029")

	r.Advance(time.Minute)
	require.Contains(t, r.read(""), "All clear")
	require.Contains(t, r.read("retrying?group=shop/billing"), "Nothing is retrying")
}

func TestAGrowingTopicWithoutSubscribersIsAnAlert(t *testing.T) {
	r := newFixture(t, nil)
	r.send(orders(999, mq.Message{Topic: "orders"})...)
	require.Contains(t, r.read(""), "All clear")
	r.send(mq.Message{Topic: "orders"})
	require.Contains(t, r.read(""), "orders has no subscriber It has grown to 1,000 messages")
	r.Drain("billing", "orders", ack)
	require.Contains(t, r.read(""), "All clear")
}

func TestOnlyAnAckShowsAsGood(t *testing.T) {
	r := newFixture(t, writes)
	discarded := r.send(mq.Message{Topic: "orders"})
	r.giveUp("no")
	r.confirm("discard?group=billing&id="+string(discarded), nil)
	skipped := r.send(mq.Message{Topic: "orders"})
	r.confirm("skip?group=billing&topic=orders", nil)
	require.Contains(t, r.get("message?topic=orders&id="+string(discarded)), `<span class="badge bad">discarded</span>`)
	require.Contains(t, r.get("message?topic=orders&id="+string(skipped)), `<span class="badge warn">skipped</span>`)
}
