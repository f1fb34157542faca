package admin_test

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
)

var (
	previousLink = regexp.MustCompile(`rel="prev" href="([^"]+)`)
	orderName    = regexp.MustCompile(`>(order-\d+)[,<]`)
)

// walk follows one kind of link to its end. It returns the orders on each page, and the link to the last.
func (r *fixture) walk(from string, along *regexp.Regexp) (pages [][]string, last string) {
	for next := []string{from}; len(next) > 0; {
		require.Less(r.t, len(pages), 10)
		last = next[0]
		page := r.get(last)
		pages = append(pages, captures(orderName, page))
		next = captures(along, page)
	}
	return pages, last
}

func TestPreviousRetracesNext(t *testing.T) {
	r := newFixture(t, nil)
	for batch := range slices.Chunk(orders(90, mq.Message{Topic: "orders"}), 20) { // Pages end within an instant.
		r.send(batch...)
		r.giveUp("no")
		for i := range batch {
			batch[i].Delay = time.Hour
		}
		r.send(batch...)
		r.Advance(time.Second)
	}
	for first, top := range map[string]string{
		"messages?topic=orders": "order-089", "messages?topic=orders&order=Oldest": "order-000", "delayed": "order-000", "dead-letters": "order-089",
	} {
		forward, last := r.walk(first, nextLink)
		require.Len(t, slices.Concat(forward...), 90, first)
		require.Equal(t, top, forward[0][0], first)
		backward, _ := r.walk(last, previousLink)
		slices.Reverse(backward)
		require.Equal(t, forward, backward, first)
	}
}

func TestListsTakeAPeriodInAnySpelling(t *testing.T) {
	r := newFixture(t, nil)
	r.Advance(r.Now().Truncate(24 * time.Hour).Add(36 * time.Hour).Sub(r.Now())) // It is noon.
	for _, m := range orders(3, mq.Message{Topic: "orders"}) {
		r.send(m)
		m.Delay = 2 * time.Hour
		r.send(m)
		r.Advance(10 * time.Minute)
	}
	listed := func(target string) string { return strings.Join(captures(orderName, r.get(target)), " ") }
	for _, from := range []string{"12:10", r.Now().UTC().Format("2006/1/2") + " 13:10 +01:00", "20m", " 20 Minutes ago"} {
		require.Equal(t, "order-001 order-002", listed("messages?topic=orders&order=oldest&from="+url.QueryEscape(from)), from)
	}
	require.Equal(t, "order-001", listed("messages?topic=orders&from=12:05&until=12:10"))
	require.Equal(t, "order-000 order-001", listed("delayed?until=100m"))
	require.Equal(t, "order-002", listed("delayed?from=14:15"))
	require.Equal(t, "order-001", listed("delayed?key=+order-001"))
	require.Contains(t, r.read("messages?topic=orders&from=noon"), `from is "noon": it needs a date or a time`)
	require.Contains(t, r.read("messages?topic=orders&from=12:20&until=12:10"), "lies after the end")
}

func TestActionsReturnToTheirPage(t *testing.T) {
	r := newFixture(t, writes)
	r.send(orders(26, mq.Message{Topic: "orders"})...)
	r.giveUp("no")
	for _, m := range orders(26, mq.Message{Topic: "halves"}) {
		r.prepare(m)
	}
	_, err := r.DeclareSchedule(t.Context(), "nightly", mq.ScheduleConfig{Cron: "@daily", Message: mq.Message{Topic: "orders"}})
	require.NoError(t, err)
	ready := string(r.send(mq.Message{Topic: "orders"}))
	control, cancel := regexp.MustCompile(`href="(\./\w+\?(?:all=true&amp;)?back=[^"]+)`), regexp.MustCompile(`href="([^"]+)">Cancel<`)
	seen := map[string]bool{}
	for _, target := range []string{
		"./messages?order=oldest&topic=orders", "./topic?topic=orders", "./group?group=billing", "./message?id=" + ready + "&topic=orders",
		"./dead-letters?group=billing", "./transactions?skip=25", "./schedules",
	} {
		for _, action := range captures(control, r.get(target)) {
			route, _, _ := strings.Cut(action, "?")
			seen[route] = true
			require.Equal(t, []string{target}, captures(cancel, r.get(action)), action)
		}
	}
	require.Len(t, seen, 11, "every action but resume")

	for _, list := range []string{"dead-letters", "transactions"} { // The last page loses its only row.
		_, last := r.walk(list, nextLink)
		actions := captures(control, r.get(last))
		next := r.submit(actions[len(actions)-1], "")
		require.Regexp(t, "after=|skip=25", next)
		require.Len(t, captures(orderName, r.get(next)), 25, list)
	}
	for _, elsewhere := range []string{"//other.test/", "https://other.test/", "./send?topic=orders", "./../topics"} {
		require.Regexp(t, `^\./group\?`, r.submit("pause?group=billing&topic=orders&back="+url.QueryEscape(elsewhere), ""))
		require.NotContains(t, r.read("topics?done=send&see="+url.QueryEscape(elsewhere)), "Open the message")
	}
}

func TestAGoneDeadLetterLeadsToItsMessage(t *testing.T) {
	r := newFixture(t, writes)
	id := string(r.send(orders(1, mq.Message{Topic: "orders"})...))
	r.giveUp("no")
	r.confirm("discard?group=billing&id="+id, nil)
	for _, target := range []string{"message?topic=%25DLQ%25billing&id=", "redrive?group=billing&id="} {
		require.Contains(t, r.read(target+id), "orders discarded billing Open the message")
		require.Equal(t, http.StatusNotFound, r.serve(request(http.MethodGet, target+"nonsense", "")).Code)
	}
}

// endlessTimers is a backend in whose topic "orders" a search never gets through the delayed messages.
type endlessTimers struct{ backend.Backend }

func (e endlessTimers) Browse(ctx context.Context, topic string, q backend.Query, from backend.Bookmark) ([]backend.Record, backend.Bookmark, error) {
	if topic == "orders" && from.Topic != 0 {
		<-ctx.Done()
	}
	return e.Backend.Browse(ctx, topic, q, from)
}

func TestASearchThatRunsOutOfTimeSaysSoAndKeepsItsHits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newWrappedFixture(t, func(b backend.Backend) backend.Backend { return endlessTimers{b} })
		r.send(mq.Message{Topic: "orders", Keys: []string{"order-1"}}, mq.Message{Topic: "orders", Delay: time.Hour}, mq.Message{Topic: "refunds", Keys: []string{"order-1"}})
		for target, hits := range map[string]int{"search?q=order-1": 3, "search?q=order-1&topic=orders": 2, "search?q=order-2": 1} {
			page := r.get(target)
			require.Contains(t, page, "ran out of time in orders,")
			require.NotContains(t, page, "No message found")
			require.Len(t, captures(orderName, page), hits, "the query counts too")
		}
	})
}
