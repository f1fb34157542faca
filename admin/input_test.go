package admin_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestTheTagBoxReadsListsAndRefusesSQL(t *testing.T) {
	r := newFixture(t, nil)
	for _, tag := range []string{"paid", "shipped", "on hold"} {
		r.send(mq.Message{Topic: "orders", Tag: tag, Body: []byte("is " + tag)})
	}
	filtered := func(text string) string { return r.read("messages?topic=orders&filter=" + url.QueryEscape(text)) }
	for _, list := range []string{"paid,shipped", "paid OR shipped"} {
		require.Regexp(t, "is shipped.*is paid", filtered(list))
		require.NotContains(t, filtered(list), "is on hold")
	}
	require.Contains(t, filtered("on hold"), "is on hold")
	for text, problem := range map[string]string{
		"amount > 100": "looks like SQL", "TAGS='paid'": "looks like SQL", "region IN ('eu', 'uk')": "looks like SQL",
		"coupon IS NULL": "looks like SQL", "paid shipped": "separate tags with commas",
	} {
		require.Contains(t, filtered(text), problem)
		require.NotContains(t, filtered(text), "No messages")
	}
}

func TestTheSQLBoxRefusesTags(t *testing.T) {
	r := newFixture(t, nil)
	r.send(mq.Message{Topic: "orders", Tag: "paid", Body: []byte("is paid")})
	for text, want := range map[string]string{"paid OR shipped": "list of tags", "tag = 'paid'": "write TAGS", "TAGS = 'paid'": "is paid"} {
		require.Contains(t, r.read("messages?topic=orders&syntax=sql&filter="+url.QueryEscape(text)), want)
	}
}

func TestAResetToTheFutureKeepsTheBacklog(t *testing.T) {
	r := newFixture(t, writes)
	r.send(mq.Message{Topic: "orders"})
	r.Drain("billing", "orders", ack)
	r.send(mq.Message{Topic: "orders"})
	w := r.serve(request(http.MethodPost, "reset?group=billing&topic=orders", "to=time&time=2200-01-02T10:00"))
	require.Equal(t, http.StatusBadRequest, w.Code)
	require.Contains(t, w.Body.String(), "in the future")
	require.Contains(t, r.read("group?group=billing"), "Backlog 1 ")
}

func TestFormsReadWhatPeopleType(t *testing.T) {
	r := newFixture(t, writes)
	id := string(r.send(mq.Message{Topic: "orders", Body: []byte("first")}))
	require.Contains(t, r.read("message?topic=orders&id=+"+strings.ToUpper(id)+"+"), "first")
	require.Contains(t, r.read("search?q=%22"+id+"%22"), "orders")

	r.confirm("send?topic=orders", url.Values{"delay": {" 1w "}, "message-group": {" "}})
	require.WithinDuration(t, r.Now().Add(7*24*time.Hour), r.Delayed("orders")[0].DeliverAt, 0)

	r.Drain("billing", "orders", ack)
	yesterday := r.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly)
	require.Contains(t, r.read("messages?topic=orders&until="+yesterday+"+09:30"), "No messages")
	r.confirm("reset?group=billing&topic=orders", url.Values{"to": {"Time"}, "time": {yesterday}})
	require.Contains(t, r.read("group?group=billing"), "Backlog 1 ")
}

func TestAnEmptySelectionIsNeverAll(t *testing.T) {
	r := newFixture(t, writes)
	r.send(mq.Message{Topic: "orders"})
	r.giveUp("no")
	for _, action := range []string{"redrive", "discard"} {
		for _, selection := range []string{"", "id=", "id=+", "all=", "all=false", "id=&all=true"} {
			w := r.serve(request(http.MethodPost, action+"?group=billing&through=2200-01-01T00:00:00Z", selection))
			require.Equal(t, http.StatusBadRequest, w.Code, "%s %s", action, selection)
		}
	}
	require.Len(t, r.DeadLetters("billing"), 1)
}

func TestPunctuatedNamesAndAnyPropertyValueStayText(t *testing.T) {
	for _, name := range []string{"..", "//a/b", "javascript:a.b%2F"} {
		r := newFixture(t, writes)
		r.send(mq.Message{Topic: name, Properties: map[string]string{"note": "a\n\t<b>\x1b"}})
		r.Drain(name, name, func(context.Context, *mq.Delivery) error { return mq.DeadLetter(errors.New("no")) })
		var all strings.Builder
		for link, page := range r.crawl() {
			require.Regexp(t, `^(\./)?[a-z.-]*(\?|$)`, link)
			all.WriteString(page)
		}
		require.Contains(t, all.String(), "a\n\t&lt;b&gt;\\x1b")
		require.Contains(t, r.confirm("redrive?all=true&group="+url.QueryEscape(name), nil), "Redrove 1 dead letter")
	}
}
