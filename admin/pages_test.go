package admin_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/storage/memstore"
)

func orders(n int, m mq.Message) (ms []mq.Message) {
	for i := range n {
		m.Keys = []string{fmt.Sprintf("order-%03d", i), "all"}
		ms = append(ms, m)
	}
	return ms
}

func TestOverviewShowsRatesAndAlerts(t *testing.T) {
	r := newFixture(t, nil)
	assert.Contains(t, r.read(""), "All clear")
	r.send(orders(40, mq.Message{Topic: "orders"})...)
	r.Drain("billing", "orders", ack)
	r.Advance(2 * time.Second)
	assert.Contains(t, r.read(""), "Stored 20 /s Acked 20 /s Backlog 0")

	r.send(orders(4, mq.Message{Topic: "orders"})...)
	r.giveUp("no")
	r.send(orders(6, mq.Message{Topic: "orders"})...)
	r.prepare(mq.Message{Topic: "orders"})
	r.Advance(2 * time.Second)
	assert.Contains(t, r.get("group?group=billing"), `points="0,0 1000,750" data-values="20 5.0"`)
	assert.Contains(t, r.read("topic?topic=orders"), "Stored 5.0 Acked 0 Failed 2.0")

	r.Advance(time.Hour)
	overview := r.read("")
	for _, want := range []string{"Stored – /s", "billing has no consumer 6 messages unfinished in orders", "billing has 4 dead letters", "1 parked transaction"} {
		assert.Contains(t, overview, want)
	}
}

func TestPagesShowEachRowOnce(t *testing.T) {
	r := newFixture(t, nil)
	r.send(orders(60, mq.Message{Topic: "orders"})...) // all at one instant
	r.giveUp("no")
	r.send(orders(60, mq.Message{Topic: "later", Delay: time.Hour})...)
	for _, m := range orders(60, mq.Message{Topic: "halves"}) {
		r.prepare(m)
		r.Advance(time.Millisecond)
		r.send(mq.Message{Topic: m.Keys[0], Keys: []string{"spread"}}, mq.Message{Topic: "paced", Keys: m.Keys})
	}
	name := regexp.MustCompile(`>(order-\d+)[,<]`)
	for _, first := range []string{
		"messages?topic=orders", "messages?topic=paced", "delayed", "dead-letters", "transactions", "topics", "search?q=all&topic=orders", "search?q=spread",
	} {
		seen, rows, pages := map[string]bool{}, 0, 0
		for next := []string{first}; len(next) > 0 && pages < 10; pages++ {
			page := r.get(next[0])
			for _, row := range captures(name, page) {
				seen[row] = true
				rows++
			}
			next = captures(nextLink, page)
		}
		assert.Equal(t, []int{60, 60, 3}, []int{len(seen), rows, pages}, first)
	}
}

func TestSearchAndFilters(t *testing.T) {
	r := newFixture(t, nil)
	id := r.send(orders(8, mq.Message{Topic: "orders", Tag: "paid"})...)
	r.giveUp("card declined")
	r.send(mq.Message{Topic: "emails", Keys: []string{"order-000"}})
	byKey := r.read("search?q=+order-000+")
	assert.Contains(t, byKey, "dead-lettered billing card declined")
	assert.Contains(t, byKey, "emails no subscriber")
	assert.Contains(t, r.read("search?q="+string(id)), "order-000")
	assert.Contains(t, r.read("search?q=all"), "More in this topic")
	assert.Contains(t, r.read("search?q=order-9"), "No message found")

	assert.Equal(t, 2, strings.Count(r.read("messages?topic=orders&queue=1&filter=paid"), "order-0"))
	assert.Contains(t, r.read("messages?topic=orders&filter=shipped"), "No messages")
	assert.Contains(t, r.read("messages?topic=orders&until=2001-01-01T00:00"), "No messages")
	assert.Contains(t, r.get("messages?topic=orders&syntax=sql&filter=a+AND"), `<p class="banner bad" role="alert">`)
}

func TestBodiesAreClippedAndCanBeDownloaded(t *testing.T) {
	r := newFixture(t, nil)
	for want, body := range map[string][]byte{
		"text, 3.0 MiB":   bytes.Repeat([]byte("€"), 1<<20),
		"binary, 2.0 MiB": bytes.Repeat([]byte{0, 0xff}, 1<<20),
		"text, 9.8 KiB":   []byte(strings.Repeat("[", 5000) + strings.Repeat("]", 5000)),
		"JSON, 7 B":       []byte(`{"a":1}`),
	} {
		query := "?topic=orders&id=" + string(r.send(mq.Message{Topic: "orders", Body: body}))
		page := r.get("message" + query)
		assert.Contains(t, page, want)
		assert.Less(t, len(page), 64<<10)
		w := r.serve(request(http.MethodGet, "body"+query, ""))
		assert.True(t, bytes.Equal(body, w.Body.Bytes()))
		assert.Equal(t, "application/octet-stream", w.Header().Get("Content-Type"))
	}
	assert.Less(t, len(r.get("messages?topic=orders")), 16<<10)
}

func TestErrorsNameTheirCause(t *testing.T) {
	r := newFixture(t, nil)
	for _, target := range []string{"missing", "topic?topic=missing", "group?group=missing", "dead-letters?group=missing", "message?topic=a&id=missing"} {
		w := r.serve(request(http.MethodGet, target, ""))
		assert.Equal(t, http.StatusNotFound, w.Code, target)
		assert.Contains(t, w.Body.String(), "missing", target)
	}
	require.NoError(t, r.Close())
	w := r.serve(request(http.MethodGet, "", ""))
	assert.Equal(t, http.StatusServiceUnavailable, w.Code)
	assert.Contains(t, w.Body.String(), "closed")
}

func TestFailuresCountAfterABroadcastConsumerHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := mq.OpenStore(memstore.New(), nil)
		require.NoError(t, err)
		defer b.Close()
		h, err := admin.NewHandler(b, nil)
		require.NoError(t, err)
		r := &fixture{t: t, handler: h}
		join := func(handle mq.Handler) *mq.PushConsumer {
			c, err := b.NewPushConsumer(t.Context(), "cache", mq.Subscription{Topic: "orders"}, &mq.PushOptions{Broadcast: true})
			require.NoError(t, err)
			go func() { _ = c.Run(t.Context(), handle) }()
			return c
		}
		join(ack)
		c := join(func(context.Context, *mq.Delivery) error { return errors.New("no") })
		r.get("")
		time.Sleep(2 * time.Second)
		r.get("") // a chart needs two samples
		_, err = b.NewProducer(nil).SendBatch(t.Context(), orders(4, mq.Message{Topic: "orders"}))
		require.NoError(t, err)
		time.Sleep(2 * time.Second)
		require.NoError(t, c.Close())
		assert.Contains(t, r.read("topic?topic=orders"), "Failed 2.0")
	})
}
