package remote_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestBusyClientUsesStreamsOverHTTP2(t *testing.T) {
	b, err := mq.OpenStore(memstore.New(), &mq.Options{Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	h, err := remote.NewHandler(b, nil)
	require.NoError(t, err)
	var streams, fetches atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, 2, r.ProtoMajor)
		switch path.Base(r.URL.Path) {
		case "SendStream":
			streams.Add(1)
		case "Next":
			fetches.Add(1)
		}
		h.ServeHTTP(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(server.Certificate())
	client := dial(t, server.URL, &remote.Options{TLS: trust, Logger: quiet})

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c, err := client.NewPushConsumer(ctx, "billing", orders, nil)
	require.NoError(t, err)
	running, stop := context.WithCancel(ctx)
	defer stop()
	handled := make(chan []byte, 1)
	var run sync.WaitGroup
	run.Go(func() {
		assert.NoError(t, c.Run(running, func(_ context.Context, d *mq.Delivery) error {
			handled <- d.Body
			return nil
		}))
	})
	// deliver reports whether the message has come without a request for it.
	deliver := func(body []byte) bool {
		before := fetches.Load()
		_, err := client.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: body})
		require.NoError(t, err)
		select {
		case got := <-handled:
			require.Equal(t, body, got)
		case <-ctx.Done():
			require.FailNow(t, "the consumer gets no message, or keeps making requests")
		}
		return fetches.Load() == before
	}
	for i, inARow := 0, 0; inARow < 100; i++ {
		inARow++
		if !deliver(fmt.Append(nil, i)) {
			inARow = 0
		}
	}
	require.Positive(t, streams.Load())
	deliver(make([]byte, 1<<20)) // more than a stream's window
	deliver([]byte("last"))

	stop()
	run.Wait()
	backlog, err := b.Backlog(ctx, "billing", "orders")
	require.NoError(t, err)
	require.Equal(t, mq.Backlog{}, backlog, "each ack has arrived when Run returns")
}
