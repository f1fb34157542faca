package admin_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
)

func TestReadOnlyByDefault(t *testing.T) {
	r := newFixture(t, nil)
	r.send(mq.Message{Topic: "orders"})
	r.giveUp("no")
	tx := r.prepare(mq.Message{Topic: "orders"})
	before := r.Dump()
	for _, action := range strings.Fields("redrive discard commit rollback pause resume skip reset resize send") {
		target := action + "?group=billing&topic=orders&to=earliest&queues=2&all=true"
		if action == "commit" || action == "rollback" {
			target += "&id=" + tx
		}
		form := r.get(target)
		assert.Contains(t, form, "<fieldset disabled>", action)
		assert.Contains(t, form, "This dashboard is read-only", action)
		assert.Equal(t, http.StatusForbidden, r.serve(request(http.MethodPost, target, "")).Code, action)
	}
	assert.Equal(t, before, r.Dump())
	assert.Contains(t, r.get("dead-letters"), "Off, because this dashboard is read-only")
}

func TestGuards(t *testing.T) {
	r := newFixture(t, &admin.Options{Token: "secret", AllowedHosts: []string{"ops.test"}, AllowWrites: true})
	r.send(mq.Message{Topic: "orders"})
	for name, c := range map[string]struct {
		edit func(*http.Request)
		want int
	}{
		"allowed host": {func(r *http.Request) { r.Host = "ops.test" }, http.StatusSeeOther},
		"foreign host": {func(r *http.Request) { r.Host = "other.test" }, http.StatusForbidden},
		"wrong token":  {func(r *http.Request) { r.SetBasicAuth("", "guess") }, http.StatusUnauthorized},
		"cross-origin": {func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") }, http.StatusForbidden},
		"too large":    {func(r *http.Request) { r.ContentLength = 2 << 20 }, http.StatusRequestEntityTooLarge},
		"other method": {func(r *http.Request) { r.Method = http.MethodDelete }, http.StatusMethodNotAllowed},
	} {
		req := request(http.MethodPost, "send?topic=orders", "body=x")
		req.SetBasicAuth("", "secret")
		c.edit(req)
		assert.Equal(t, c.want, r.serve(req).Code, name)
	}
	assert.Len(t, r.Sent("orders"), 2)

	_, err := admin.NewHandler(r.Broker.Broker, &admin.Options{Token: "two words"})
	require.ErrorIs(t, err, mq.ErrInvalid)
	_, err = admin.NewHandler(nil, nil)
	require.ErrorIs(t, err, mq.ErrInvalid)
}

func TestAnyPrefix(t *testing.T) {
	r := newFixture(t, nil)
	r.send(mq.Message{Topic: "orders"})
	assert.Contains(t, r.read("ops/mq/topics"), "orders")
	r.handler = http.StripPrefix("/ops/mq", r.handler)
	assert.Contains(t, r.read("ops/mq/topics"), "orders")
	w := r.serve(httptest.NewRequest(http.MethodGet, "http://localhost/ops/mq", nil))
	assert.Equal(t, "./mq/", w.Header().Get("Location"))
}

func TestEveryLinkWorksAndUsersTextStaysText(t *testing.T) {
	const markup = `"><blink>`
	const controls = markup + "\x1b[2J\u202e"
	r := newFixture(t, writes)
	m := mq.Message{
		Topic: "orders", Body: []byte(controls), Tag: markup, Keys: []string{markup + "&%+\u202e"}, Group: markup,
		Properties: map[string]string{markup: markup}, DedupKey: markup,
	}
	_, err := r.DeclareTopic(t.Context(), "orders", &mq.TopicConfig{Trace: true})
	require.NoError(t, err)
	_, err = r.DeclareConsumerGroup(t.Context(), "billing", &mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup})
	require.NoError(t, err)
	_, err = r.NewSimpleConsumer(t.Context(), "a|b%2F", mq.Subscription{Topic: "orders", Filter: mq.Tags(markup)}, &mq.SimpleOptions{Name: markup})
	require.NoError(t, err)
	r.send(m)
	r.giveUp(controls)
	m.DedupKey, m.Delay = "", time.Hour
	r.send(m)
	r.prepare(m)
	before := r.Dump()

	var all strings.Builder
	for target, page := range r.crawl() {
		assert.NotRegexp(t, `^(/|\w+:)`, target, "links are relative")
		if !strings.HasPrefix(target, "./body?") {
			all.WriteString(page)
			assert.NotRegexp(t, "<blink|\x1b|ZgotmplZ", page, target)
			assert.NotContains(t, textOf(page), "\u202e", target)
		}
	}
	assert.Contains(t, all.String(), `&#34;&gt;&lt;blink&gt;\x1b[2J\u202e`)
	assert.Contains(t, all.String(), "<h1>%DLQ%billing</h1>")
	assert.Equal(t, before, r.Dump(), "following links changes nothing")
	assert.Contains(t, r.serve(request(http.MethodGet, "", "")).Header().Get("Content-Security-Policy"), "default-src 'none'")
}
