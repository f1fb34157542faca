package admin_test

import (
	"net/http"
	"net/url"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pocketmq/mq"
)

func TestRedriveAndDiscard(t *testing.T) {
	r := newFixture(t, writes)
	first, second := r.send(mq.Message{Topic: "orders"}), r.send(orders(4, mq.Message{Topic: "orders"})...)
	r.giveUp("no")
	assert.Contains(t, r.confirm("redrive?group=billing&id="+string(first), nil), "Redrove 1 dead letter.")
	assert.Contains(t, r.confirm("discard?group=billing&id="+string(second), nil), "Discarded 1 dead letter.")
	assert.Contains(t, r.confirm("redrive?group=billing&all=true", nil), "Redrove 3 dead letters.")
	assert.Equal(t, 4, r.Drain("billing", "orders", ack))
}

func TestMovingASubscription(t *testing.T) {
	const of = "?group=billing&topic=orders"
	r := newFixture(t, writes)
	r.send(orders(8, mq.Message{Topic: "orders"})...)
	r.Advance(time.Minute)
	r.send(orders(4, mq.Message{Topic: "orders"})...)
	drain := func() int { return r.Drain("billing", "orders", ack) }
	drain()

	r.confirm("reset"+of, url.Values{"to": {"time"}, "time": {r.Now().UTC().Format("2006-01-02T15:04:05")}})
	assert.Equal(t, 4, drain())
	r.confirm("reset"+of, url.Values{"to": {"offset"}, "queue": {"2"}, "offset": {"1"}})
	assert.Equal(t, 2, drain())
	r.confirm("reset"+of, url.Values{"to": {"earliest"}})
	assert.Contains(t, r.confirm("pause"+of, nil), "billing paused")
	assert.NotContains(t, r.confirm("resume"+of, nil), "billing paused")
	assert.Equal(t, 12, drain())
	r.send(mq.Message{Topic: "orders"})
	r.confirm("skip"+of, nil)
	assert.Zero(t, drain())
}

func TestResolveResizeAndSend(t *testing.T) {
	r := newFixture(t, writes)
	kept, dropped := r.prepare(mq.Message{Topic: "orders", Tag: "kept"}), r.prepare(mq.Message{Topic: "orders", Tag: "dropped"})
	r.confirm("commit?id="+kept, nil)
	assert.Contains(t, r.confirm("rollback?id="+dropped, nil), "No pending transactions")
	r.RequireSent(mq.Message{Topic: "orders", Tag: "kept"})
	r.RequireNotSent(mq.Message{Topic: "orders", Tag: "dropped"})
	assert.Equal(t, http.StatusConflict, r.serve(request(http.MethodPost, "commit?id="+dropped, "")).Code)

	assert.Contains(t, r.confirm("resize?topic=orders", url.Values{"queues": {"6"}}), "Queue 5")

	r.confirm("send?topic=orders", url.Values{
		"body": {"a\r\nb"}, "tag": {"test"}, "keys": {"k1, k2,"}, "message-group": {"g"}, "delay": {"90s"}, "properties": {"a=b=c\r\nd = e"},
	})
	assert.Len(t, r.Delayed("orders"), 1)
	r.Advance(90 * time.Second)
	r.RequireSent(mq.Message{
		Topic: "orders", Body: []byte("a\nb"), Tag: "test", Keys: []string{"k1", "k2"}, Group: "g", Properties: map[string]string{"a": "b=c", "d": "e"},
	})
}

func TestBadInputChangesNothing(t *testing.T) {
	r := newFixture(t, writes)
	r.send(mq.Message{Topic: "orders"})
	r.giveUp("no")
	before := r.Dump()
	for target, want := range map[string]string{
		"discard?group=billing&id=":                "name a dead letter",
		"discard?group=billing&all=true":           "the newest dead letter",
		"reset?group=billing&topic=orders":         "earliest, time or offset",
		"reset?group=billing&topic=orders&to=time": "it needs a date or a time",
		"resize?topic=orders&queues=0":             "at least one queue",
		"resize?topic=orders&queues=many":          "whole number",
		"send?topic=orders&delay=soon":             "it needs a duration",
		"send?topic=orders&properties=a":           "name=value",
		"send?topic=mistyped":                      "not found",
	} {
		w := r.serve(request(http.MethodPost, target, ""))
		assert.Contains(t, []int{http.StatusBadRequest, http.StatusNotFound}, w.Code, target)
		assert.Contains(t, textOf(w.Body.String()), want, target)
	}
	assert.Equal(t, before, r.Dump())
}

func TestDiscardingAllSparesWhatArrivesAfterTheForm(t *testing.T) {
	const target = "discard?group=billing&all=true"
	r := newFixture(t, writes)
	r.send(orders(2, mq.Message{Topic: "orders"})...)
	r.giveUp("seen")
	form := url.Values{"through": captures(regexp.MustCompile(`name="through" value="([^"]+)`), r.get(target))}
	r.Advance(time.Second)
	r.send(mq.Message{Topic: "orders"})
	r.giveUp("unseen")
	after := r.confirm(target, form)
	assert.Contains(t, after, "Discarded 2 dead letters.")
	assert.Contains(t, after, "unseen")
}
