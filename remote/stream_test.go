package remote_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// sendBusily sends a thousand messages a second, and returns their bodies.
func sendBusily(t *testing.T, p *peer, n int, each func(i int)) (bodies []string) {
	for i := range n {
		each(i)
		bodies = append(bodies, fmt.Sprint(i))
		_, err := p.NewProducer(nil).Send(t.Context(), order(bodies[i]))
		require.NoError(t, err)
		time.Sleep(time.Millisecond)
	}
	return bodies
}

func TestBusySenderUsesAStreamAndKeepsItsPromises(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		bodies := sendBusily(t, p, 1500, func(i int) {
			switch i {
			case 400:
				_, err := p.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "no spaces"})
				require.ErrorIs(t, err, mq.ErrInvalid)
			case 500:
				require.Less(t, p.made("Send"), 250)
				server := w.server.Load()
				w.afterWrite.Store(new(func() { _ = server.Close() })) // this send is stored, and never answered
				time.AfterFunc(time.Second, w.crash)
			}
		})
		require.Equal(t, bodies, w.stored("orders"))
		require.Greater(t, p.made("SendStream"), 1)
	})
}

func TestBusySenderGetsThroughAProxyThatBuffers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.between = func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if whole, err := io.ReadAll(r.Body); err == nil {
					r.Body = io.NopCloser(bytes.NewReader(whole))
					next.ServeHTTP(rw, r)
				}
			})
		}
		w.crash()
		p, began := w.dial(), time.Now()
		require.Equal(t, sendBusily(t, p, 2500, func(int) {}), w.stored("orders"))
		require.Equal(t, 2500*time.Millisecond, time.Since(began), "no send waits for the stream")
		require.Equal(t, 1, p.made("SendStream"))
	})
}

func TestServerShutsDownWithinASecondOrSo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		p.run(nil, untilCancelled)
		sendBusily(t, p, 300, func(int) {})
		require.Equal(t, 1, p.made("SendStream"))
		began := time.Now()
		require.NoError(t, w.server.Load().Shutdown(t.Context()))
		require.Less(t, time.Since(began), 2*time.Second)
	})
}
