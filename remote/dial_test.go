package remote_test

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/internal/testing/memnet"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/remote"
)

func TestDialWaitsForItsServerIfAsked(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.stop()
		client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return w.server.Load().Dial(ctx, network, addr)
		}}}
		failsAfter := func(ctx context.Context, wait bool) float64 {
			began := time.Now()
			_, err := remote.Dial(ctx, memnet.URL, &remote.Options{HTTPClient: client, Logger: quiet, WaitForServer: wait})
			require.ErrorIs(t, err, mq.ErrUnavailable)
			return time.Since(began).Seconds()
		}
		require.Zero(t, failsAfter(t.Context(), false))
		require.InDelta(t, 15, failsAfter(t.Context(), true), 0.3)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.InDelta(t, 1, failsAfter(ctx, true), 0)

		time.AfterFunc(10*time.Second, w.start)
		_, err := w.dialWith(remote.Options{WaitForServer: true}).NewProducer(nil).Send(t.Context(), order("a"))
		require.NoError(t, err)
	})
}

func TestDialOfTheDashboardNamesTheRightHandler(t *testing.T) {
	dashboard, err := admin.NewHandler(mqtest.New(t, nil).Broker, nil)
	require.NoError(t, err)
	_, err = remote.Dial(t.Context(), serve(t, dashboard), nil)
	require.ErrorContains(t, err, "path of remote.NewHandler")
}

func TestDialOfAPortAloneReachesThisMachine(t *testing.T) {
	h, err := remote.NewHandler(mqtest.New(t, nil).Broker, nil)
	require.NoError(t, err)
	url := serve(t, h)
	b, err := remote.Dial(t.Context(), url[strings.LastIndex(url, ":"):], nil)
	require.NoError(t, err)
	require.NoError(t, b.Close())
}
