package remote_test

import (
	"errors"
	"net/http"
	"path"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestOlderServerCannotSubscribeAGroup(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.restartBehind(func(next http.Handler) http.Handler {
			return w.olderServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
				if path.Base(r.URL.Path) == "SubscribeGroup" {
					r.URL.Path += "Unknown"
				}
				next.ServeHTTP(out, r)
			}))
		})
		err := w.dial().Subscribe(t.Context(), "billing", mq.Subscription{Topic: "orders"})
		require.ErrorIs(t, err, errors.ErrUnsupported)
		require.ErrorContains(t, err, "upgrade it first")
	})
}

func TestNackBatchIsOneRequest(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var settles atomic.Int32
		w.restartBehind(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
				if path.Base(r.URL.Path) == "Settle" {
					settles.Add(1)
				}
				next.ServeHTTP(out, r)
			})
		})
		p := w.dial()
		_, err := p.NewProducer(nil).SendBatch(t.Context(), []mq.Message{order("a"), order("b"), order("c")})
		require.NoError(t, err)
		c := p.simple()
		ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 3})
		require.NoError(t, err)
		require.NoError(t, c.NackBatch(t.Context(), ds, mq.DeadLetter(nil)))
		require.EqualValues(t, 1, settles.Load())
		require.Equal(t, []string{"a", "b", "c"}, w.stored(mq.DeadLetterTopic("billing")))
	})
}
