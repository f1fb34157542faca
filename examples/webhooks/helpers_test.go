package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pocketmq/mq/mqtest"
)

const day, eventBytes = 24 * time.Hour, 1200

// answer is how endpoint n replies. Zero is not at all, until the request is cancelled.
type answer func(n int, at time.Duration) (status int, retryAfter string)

// request is what an endpoint saw, and when.
type request struct {
	id, status int
	at         time.Duration
}

// world is a dispatcher, and numbered endpoints that exist only as its http.RoundTripper.
type world struct {
	*mqtest.Broker
	t          *testing.T
	start      time.Time
	config     Config
	answer     answer
	dispatcher *Dispatcher
	stop       func()
	seen       chan struct{} // if set, gets a value for each request

	mu       sync.Mutex
	requests map[int][]request
}

// newWorld has a budget of share events for each endpoint.
func newWorld(t *testing.T, opts *mqtest.Options, endpoints, share int, a answer) *world {
	w := &world{Broker: mqtest.New(t, opts), t: t, answer: a, requests: map[int][]request{}}
	w.start = w.Now()
	w.config = Config{Endpoints: endpoints, MaxBytes: int64(endpoints * share * eventBytes), MaxEventBytes: eventBytes, Transport: w}
	w.startDispatcher()
	return w
}

func (w *world) startDispatcher() {
	ctx, cancel := context.WithCancel(w.t.Context())
	d, err := NewDispatcher(ctx, w.Broker.Broker, w.config)
	if err != nil {
		w.t.Fatal(err)
	}
	stopped := make(chan error, 1)
	go func() { stopped <- d.Run(ctx) }()
	w.dispatcher = d
	w.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			w.t.Error(err)
		}
	})
	w.t.Cleanup(w.stop)
}

func (w *world) elapsed() time.Duration { return w.Now().Sub(w.start) }

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	n, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/"))
	id, _ := strconv.Atoi(r.Header.Get(idHeader))
	status, retryAfter := w.answer(n, w.elapsed())
	w.mu.Lock()
	w.requests[n] = append(w.requests[n], request{id, status, w.elapsed()})
	w.mu.Unlock()
	if w.seen != nil {
		w.seen <- struct{}{}
	}
	if status == 0 {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {retryAfter}, "Location": {"/999"}}, Body: http.NoBody}, nil
}

func endpoint(n int) string { return fmt.Sprint("https://hooks.invalid/", n) }

func (w *world) publish(n, id, size int) error {
	return w.dispatcher.Publish(w.t.Context(), Event{Endpoint: endpoint(n), ID: strconv.Itoa(id), Body: make([]byte, size)})
}

func (w *world) mustPublish(n int, ids ...int) {
	for _, id := range ids {
		if err := w.publish(n, id, 100); err != nil {
			w.t.Helper()
			w.t.Fatalf("event %d for endpoint %d: %v", id, n, err)
		}
	}
}

func (w *world) requestsTo(n int) []request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.requests[n])
}

// taken returns the IDs that an endpoint has answered with 200.
func (w *world) taken(n int) (ids []int) {
	for _, r := range w.requestsTo(n) {
		if r.status == http.StatusOK {
			ids = append(ids, r.id)
		}
	}
	return ids
}

func equal[T comparable](t *testing.T, endpoint int, got, want []T) {
	if !slices.Equal(got, want) {
		t.Helper()
		t.Fatalf("endpoint %d:\n got %v\nwant %v", endpoint, got, want)
	}
}

func always(status int) answer { return func(int, time.Duration) (int, string) { return status, "" } }

// outage has a tenth of the endpoints down until end.
func outage(end time.Duration) answer {
	return func(n int, at time.Duration) (int, string) {
		if n%10 == 0 && at < end {
			return http.StatusServiceUnavailable, ""
		}
		return http.StatusOK, ""
	}
}
