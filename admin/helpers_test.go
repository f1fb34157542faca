package admin_test

import (
	"context"
	"errors"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/mqtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a test broker with its dashboard.
type fixture struct {
	*mqtest.Broker
	t       *testing.T
	handler http.Handler
}

var writes = &admin.Options{AllowWrites: true}

func newFixture(t *testing.T, opts *admin.Options) *fixture {
	b := mqtest.New(t, nil)
	h, err := admin.NewHandler(b.Broker, opts)
	require.NoError(t, err)
	return &fixture{b, t, h}
}

func (r *fixture) send(ms ...mq.Message) mq.MessageID {
	sent, err := r.NewProducer(nil).SendBatch(r.t.Context(), ms)
	require.NoError(r.t, err)
	return sent[0].ID
}

// giveUp makes dead letters of all that billing has in orders.
func (r *fixture) giveUp(reason string) {
	r.Drain("billing", "orders", func(context.Context, *mq.Delivery) error { return mq.DeadLetter(errors.New(reason)) })
}

func ack(context.Context, *mq.Delivery) error { return nil }

func (r *fixture) prepare(m mq.Message) string {
	tx, err := r.NewProducer(&mq.ProducerOptions{
		TxGroup: "checkout", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil },
	}).Prepare(r.t.Context(), m)
	require.NoError(r.t, err)
	return string(tx.ID())
}

func request(method, target, form string) *http.Request {
	req := httptest.NewRequest(method, "http://localhost/"+strings.TrimPrefix(target, "./"), strings.NewReader(form))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req
}

func (r *fixture) serve(req *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, req)
	return w
}

func (r *fixture) get(target string) string {
	r.t.Helper()
	w := r.serve(request(http.MethodGet, target, ""))
	require.Equal(r.t, http.StatusOK, w.Code, "%s: %s", target, textOf(w.Body.String()))
	return w.Body.String()
}

func (r *fixture) read(target string) string { return textOf(r.get(target)) }

// confirm opens an action's form, submits it, and returns the text of the page that follows.
func (r *fixture) confirm(target string, form url.Values) string {
	r.t.Helper()
	r.get(target)
	w := r.serve(request(http.MethodPost, target, form.Encode()))
	require.Equal(r.t, http.StatusSeeOther, w.Code, textOf(w.Body.String()))
	return r.read(w.Header().Get("Location"))
}

var (
	tags     = regexp.MustCompile(`<[^>]*>`)
	links    = regexp.MustCompile(`(?:href|src)="([^"#]+)`)
	nextLink = regexp.MustCompile(`rel="next" href="([^"]+)`)
)

func textOf(page string) string {
	return html.UnescapeString(strings.Join(strings.Fields(tags.ReplaceAllString(page, " ")), " "))
}

func captures(pattern *regexp.Regexp, page string) (all []string) {
	for _, m := range pattern.FindAllStringSubmatch(page, -1) {
		all = append(all, html.UnescapeString(m[1]))
	}
	return all
}

// crawl returns all that can be reached from the overview, by its link.
func (r *fixture) crawl() map[string]string {
	pages := map[string]string{}
	for todo := []string{"./"}; len(todo) > 0; todo = todo[1:] {
		if _, seen := pages[todo[0]]; !seen {
			require.Less(r.t, len(pages), 500)
			pages[todo[0]] = r.get(todo[0])
			todo = append(todo, captures(links, pages[todo[0]])...)
		}
	}
	return pages
}
