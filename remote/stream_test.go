package remote_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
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

func TestBusyConsumerUsesStreamsAndKeepsItsPromises(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		consumer := w.dial()
		handled := make(chan string, 2000)
		consumer.run(nil, func(_ context.Context, d *mq.Delivery) error {
			handled <- string(d.Body[:min(len(d.Body), 5)])
			return nil
		})
		receive := func(want string) {
			pass(time.Millisecond)
			require.Len(t, handled, 1)
			require.Equal(t, want, <-handled)
		}
		flow := func(n int) {
			for i := range n {
				w.send(fmt.Sprint(i))
				receive(fmt.Sprint(i))
			}
		}
		flow(600)
		requests := consumer.made("Next")
		require.Less(t, requests, 250)

		w.send(strings.Repeat("large", 200_000))
		receive("large")
		flow(10)
		require.Equal(t, requests, consumer.made("Next"), "a large answer comes on the stream too")

		pass(5 * time.Second) // The wait moves from the stream to requests.
		flow(300)
		require.Equal(t, mq.Backlog{}, w.backlog())

		w.crash()
		pass(time.Second)
		flow(300)
		require.Equal(t, mq.Backlog{}, w.backlog())
	})
}

func TestBusySimpleConsumerUsesStreams(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		c := p.simple()
		var last *mq.Delivery
		for range 500 {
			w.send("a")
			ds, err := c.Receive(t.Context(), nil)
			require.NoError(t, err)
			last = ds[0]
			require.NoError(t, c.Ack(t.Context(), last))
			pass(time.Millisecond)
		}
		require.Less(t, p.made("Receive")+p.made("Settle"), 250)
		require.ErrorIs(t, c.ChangeInvisible(t.Context(), last, time.Minute), mq.ErrStaleReceipt, "an error comes through")

		impatient, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		_, err := c.Receive(impatient, nil)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		w.send("b")
		pass(time.Second)
		require.Equal(t, 1, int(w.backlog().Ready), "the call that has been given up takes nothing")
	})
}
