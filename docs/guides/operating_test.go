package guides_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/metrics"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/remote"
)

func serve(ctx context.Context, dir string, handle mq.Handler) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()

	b, err := mq.Open(dir, &mq.Options{WaitForLock: time.Minute})
	if err != nil {
		return err
	}
	defer b.Close()

	c, err := b.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		return err
	}
	return c.Run(ctx, handle) // nil after a signal, and an error if the broker has failed for good
}

func TestServiceConsumesABackup(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	send(t, b, mq.Message{Topic: "orders"})
	backups := t.TempDir()
	dir := filepath.Join(backups, time.Now().Format("2006-01-02-150405"))
	err := b.Backup(ctx, dir)
	require.NoError(t, err)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	require.NoError(t, serve(ctx, dir, func(context.Context, *mq.Delivery) error {
		stop()
		return nil
	}))
}

func awaitFailure(b *mq.Broker) error {
	<-b.Done()
	if err := b.Err(); !errors.Is(err, mq.ErrClosed) {
		return fmt.Errorf("the broker has failed for good: %w", err)
	}
	return nil
}

func TestClosingIsNoFailure(t *testing.T) {
	b := mqtest.New(t, nil)
	require.NoError(t, b.Close())
	require.NoError(t, awaitFailure(b.Broker))
}

func mount(mux *http.ServeMux, b *mq.Broker, token string) error {
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, r *http.Request) {
		if _, err := b.Stats(r.Context()); err != nil {
			http.Error(w, "the broker is unavailable", http.StatusServiceUnavailable)
		}
	})

	dashboard, err := admin.NewHandler(b, &admin.Options{Token: token, AllowWrites: true})
	if err != nil {
		return err
	}
	mux.Handle("/ops/mq/", dashboard)

	api, err := remote.NewHandler(b, &remote.HandlerOptions{Token: token})
	if err != nil {
		return err
	}
	mux.Handle("/mq/", api)

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(b, nil))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return nil
}

func sendRemotely(ctx context.Context, url, token string) error {
	b, err := remote.Dial(ctx, url, &remote.Options{Token: token, WaitForServer: true})
	if err != nil {
		return err
	}
	defer b.Close() // the server's broker stays open
	return sendOrder(ctx, b)
}

func TestMountedHandlersServe(t *testing.T) {
	b, mux := mqtest.New(t, nil), http.NewServeMux()
	require.NoError(t, mount(mux, b.Broker, "sesame"))
	server := httptest.NewServer(mux)
	defer server.Close()
	require.NoError(t, sendRemotely(t.Context(), server.URL+"/mq", "sesame"))

	for path, want := range map[string]string{"/healthz": "", "/ops/mq/topics": "orders", "/metrics": `topic="orders"`} {
		request, page := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer sesame")
		mux.ServeHTTP(page, request)
		require.Equal(t, http.StatusOK, page.Code, path)
		require.Contains(t, page.Body.String(), want)
	}
}

func TestInstrumentedClient(t *testing.T) {
	b, registry, handle := mqtest.New(t, nil), prometheus.NewRegistry(), succeed
	client := metrics.NewClient(nil)
	registry.MustRegister(client)
	p := client.Producer(b.NewProducer(nil))     // send with this producer
	handler := client.Handler("billing", handle) // and give this handler to Run
	_, err := p.Send(t.Context(), mq.Message{Topic: "orders"})
	require.NoError(t, err)
	b.Drain("billing", "orders", handler)
	histograms, err := registry.Gather()
	require.NoError(t, err)
	require.Len(t, histograms, 2)
}

func TestTopicLimits(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	_, err := b.DeclareTopic(ctx, "clicks", &mq.TopicConfig{
		Retention: time.Hour,             // how long consumed messages stay
		MaxBytes:  1 << 30,               // 1 GiB for all of the topic's messages
		WhenFull:  mq.DropOldestWhenFull, // the default is to refuse sends instead
	})
	require.NoError(t, err)
	send(t, b, mq.Message{Topic: "clicks"})
	b.Drain("analytics", "clicks", succeed)
	b.Advance(2 * time.Hour)
	require.Empty(t, b.Sent("clicks"))
}

// The cluster's code is only compiled, because its peers are other machines.
var _, _ = runNode, runShardedNode

func runShardedNode(ctx context.Context, id, token string, peers map[string]string) error {
	node, err := cluster.Open("data", cluster.Config{ID: id, Peers: peers, Token: token, Shards: 12})
	if err != nil {
		return err
	}
	defer node.Close()
	return spreadOrders(ctx, node.Broker())
}

func spreadOrders(ctx context.Context, b *mq.Broker) error {
	_, err := b.DeclareTopic(ctx, "orders", &mq.TopicConfig{Shards: 4})
	return err
}

func runNode(token string, run func(*mq.Broker) error) error {
	node, err := cluster.Open("data", cluster.Config{
		ID:    "a", // "b" and "c" on the other two machines
		Peers: map[string]string{"a": "mq-a:7470", "b": "mq-b:7470", "c": "mq-c:7470"},
		Token: token,
	})
	if err != nil {
		return err
	}
	defer node.Close()
	b := node.Broker()
	return run(b)
}
