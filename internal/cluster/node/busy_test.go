package node_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

// fetchCounter counts the requests for Next.
type fetchCounter struct {
	http.RoundTripper
	fetches atomic.Int64
}

func (c *fetchCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	if path.Base(r.URL.Path) == "Next" {
		c.fetches.Add(1)
	}
	return c.RoundTripper.RoundTrip(r)
}

func TestBusyConsumerUsesStreamsThroughAFollower(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, follower, other := l.found()
		transport := &http.Transport{DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return l.connect(ctx, follower, addr) }}
		defer transport.CloseIdleConnections()
		counter := &fetchCounter{RoundTripper: transport}
		client, err := remote.Dial(t.Context(), follower.addr, &remote.Options{HTTPClient: &http.Client{Transport: counter}})
		require.NoError(t, err)
		c, err := client.NewPushConsumer(t.Context(), "billing", orders, nil)
		require.NoError(t, err)
		var handled atomic.Int64
		go func() {
			_ = c.Run(t.Context(), func(context.Context, *mq.Delivery) error { // It ends with the client.
				handled.Add(1)
				return nil
			})
		}()
		flow := func(n int) {
			for i := range n {
				_, err := client.NewProducer(nil).Send(t.Context(), order(fmt.Sprint(i)))
				require.NoError(t, err)
				time.Sleep(time.Millisecond)
			}
		}
		flow(500)
		require.EqualValues(t, 500, handled.Load())
		require.Less(t, counter.fetches.Load(), int64(250))

		l.kill(leader)
		flow(500)
		time.Sleep(5 * time.Second)
		require.NoError(t, client.Close())
		require.GreaterOrEqual(t, handled.Load(), int64(1000))
		require.Len(t, l.stored(other.Broker), 1000)
		backlog, err := other.Backlog(t.Context(), "billing", "orders")
		require.NoError(t, err)
		require.Equal(t, mq.Backlog{}, backlog)
	})
}
