// Webhooks is a dispatcher for many endpoints, of which the healthy do not feel the failing:
//
//   - Each endpoint is a message group, so its events keep their order and wait for no other's.
//   - Each has a handler of its own, so one that hangs takes nobody's turn.
//   - Each has a share of the topic's MaxBytes, so those that are down cannot fill it.
//
// An answer of 429 postpones an event, and 410 makes it a dead letter. The program shows this on four
// endpoints of its own; the tests do so on 10,000, over days.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/pocketmq/mq"
)

func main() {
	if err := demonstrate(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func demonstrate(out io.Writer) error {
	ctx, stop := context.WithTimeout(context.Background(), 30*time.Second)
	defer stop()
	dir, err := os.MkdirTemp("", "webhooks")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b, err := mq.Open(dir, nil)
	if err != nil {
		return err
	}
	defer b.Close()

	firstAnswers := map[string]int{"/healthy": 200, "/busy": 429, "/flaky": 503, "/gone": 410}
	server := httptest.NewServer(endpoints(out, firstAnswers))
	defer server.Close()
	d, err := NewDispatcher(ctx, b, Config{Endpoints: len(firstAnswers), MaxBytes: 64 << 20, MaxEventBytes: 64 << 10, Transport: server.Client().Transport})
	if err != nil {
		return err
	}
	for id := range 3 {
		for path := range firstAnswers {
			if err := d.Publish(ctx, Event{Endpoint: server.URL + path, ID: strconv.Itoa(id + 1), Body: []byte("{}")}); err != nil {
				return err
			}
		}
	}

	stopped := make(chan error, 1)
	go func() { stopped <- d.Run(ctx) }()
	err = report(ctx, out, b)
	stop()
	return errors.Join(err, <-stopped)
}

// endpoints gives each path's first answer, and then 200. One that is gone stays so.
func endpoints(out io.Writer, firstAnswers map[string]int) http.HandlerFunc {
	var mu sync.Mutex
	asked, start := map[string]bool{}, time.Now()
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		status, ok := firstAnswers[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		if asked[r.URL.Path] && status != http.StatusGone {
			status = http.StatusOK
		}
		asked[r.URL.Path] = true
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		fmt.Fprintf(out, "%.1fs %-8s event %q: %d\n", time.Since(start).Seconds(), r.URL.Path, r.Header.Get(idHeader), status)
		w.WriteHeader(status)
	}
}

// report waits until no event is left, and says what became of them.
func report(ctx context.Context, out io.Writer, b *mq.Broker) error {
	for ; ; time.Sleep(20 * time.Millisecond) {
		stats, err := b.Stats(ctx)
		if err != nil {
			return err
		}
		if s := stats.Subscriptions[0]; s.Backlog.Ready+s.Backlog.InFlight+s.Backlog.Retrying == 0 {
			fmt.Fprintf(out, "%d delivered, %d dead letters\n", s.Acked, s.DeadLettered)
			return nil
		}
	}
}
