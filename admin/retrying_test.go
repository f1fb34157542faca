package admin_test

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/classic"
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
	acked := r.send(mq.Message{Topic: "orders"})
	r.Drain("billing", "orders", ack)
	require.Contains(t, r.get("message?topic=orders&id="+string(acked)), `<span class="badge good">acked</span>`)
}

func TestAClassicClientsRetryIsNoDeadLetter(t *testing.T) {
	r := newFixture(t, writes)
	_, err := r.DeclareTopic(t.Context(), "orders", &mq.TopicConfig{Queues: 1})
	require.NoError(t, err)
	id := string(r.send(mq.Message{Topic: "orders"}))
	classic.FailFirst(t, r.Broker.Broker, "billing", "orders")
	require.Contains(t, r.read("group?group=billing"), "Retrying 1")
	require.Contains(t, r.read(""), "Delayed 0")

	for range 2 { // while it waits, and once it is due
		found := r.read("search?q=" + id)
		require.Contains(t, found, "retry of the message in orders, for billing")
		require.NotContains(t, found, "dead letter")
		page := r.read("message?topic=" + url.QueryEscape("%RETRY%billing") + "&id=" + id)
		require.Contains(t, page, "billing retries a message from orders")
		require.NotRegexp(t, "gave up|Redrive|Discard|Cancel", page)
		r.Advance(time.Minute)
	}
}

func TestAConfirmationCountsTheDeadLettersOfAMessage(t *testing.T) {
	for _, keys := range [][]string{nil, {"shared"}} {
		r := newFixture(t, writes)
		id := string(r.send(mq.Message{Topic: "orders", Keys: keys}, mq.Message{Topic: "orders", Keys: keys}))
		r.giveUp("no")
		require.Contains(t, r.read("redrive?group=billing&id="+id), "Redrive this dead letter?")
		r.confirm("reset?group=billing&topic=orders", url.Values{"to": {"earliest"}})
		r.giveUp("still no")
		require.Contains(t, r.read("discard?group=billing&id="+id), "Discard the 2 dead letters of this message?")
		require.Contains(t, r.read("redrive?group=billing&id="+id), "Redrive the 2 dead letters of this message?")
		require.Contains(t, r.confirm("redrive?group=billing&id="+id, nil), "Redrove 2 dead letters")
	}
}
