package admin_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
)

// BenchmarkPages times pages of a broker on disk with 1,000 topics, 1,000 groups and 10 million unconsumed
// messages, half of them in one topic. One message in a hundred has a key.
func BenchmarkPages(b *testing.B) {
	broker, err := mq.Open(b.TempDir(), &mq.Options{Flush: mq.FlushAsync, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	defer broker.Close()
	p, batch, body := broker.NewProducer(nil), make([]mq.Message, 5000), []byte(`{"status":"paid","cents":1999}`)
	var sent []mq.SendResult
	for n := range 2000 {
		topic := fmt.Sprintf("topic-%d", max(0, n-1000))
		for i := range batch {
			batch[i] = (mq.Message{Topic: topic, Body: body})
			if i%100 == 0 {
				batch[i].Keys = []string{fmt.Sprintf("order-%d", n*len(batch)+i)}
			}
		}
		sent, err = p.SendBatch(b.Context(), batch)
		require.NoError(b, err)
		if n >= 1000 {
			_, err = broker.NewSimpleConsumer(b.Context(), fmt.Sprintf("group-%d", n-1000), mq.Subscription{Topic: topic}, nil)
			require.NoError(b, err)
		}
	}
	h, err := admin.NewHandler(broker, nil)
	require.NoError(b, err)
	b.Run("stats", func(b *testing.B) {
		for b.Loop() {
			_, err := broker.Stats(b.Context())
			require.NoError(b, err)
		}
	})
	for _, c := range [][3]string{
		{"overview", "", "10,000,000 messages"},
		{"topics", "topics?sort=backlog", "5,005,000"},
		{"topic", "topic?topic=topic-0", "5,005,000"},
		{"groups", "groups", "group-0"},
		{"group", "group?group=group-0", "5,005,000"},
		{"messages", "messages?topic=topic-0", "1999"},
		{"message", "message?topic=topic-999&id=" + string(sent[0].ID), "1999"},
		{"search-key", "search?q=order-2500000", "topic-0"},
		{"search-id", "search?q=" + string(sent[0].ID), "topic-999"},
		{"filter-without-match", "messages?topic=topic-0&filter=none", "Messages"},
	} {
		b.Run(c[0], func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				w, began := httptest.NewRecorder(), time.Now()
				h.ServeHTTP(w, request(http.MethodGet, c[1], ""))
				times = append(times, time.Since(began))
				require.Equal(b, http.StatusOK, w.Code)
				require.Contains(b, w.Body.String(), c[2])
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(slices.Max(times).Seconds()*1000, "worst-ms")
		})
	}
}
