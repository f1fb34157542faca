package remote_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

func TestSendThatOutlastsItsBrokerIsNotCalledRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.send("first")
		p := w.dial()
		pass(time.Second / 2)
		w.afterWrite.Store(new(func() { time.Sleep(3 * time.Second) }))
		time.AfterFunc(time.Second*3/4, func() { _ = w.broker.Close() })
		_, err := p.NewProducer(nil).Send(t.Context(), order("slow"))
		require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
		w.crash()
		require.Equal(t, []string{"first", "slow"}, w.stored("orders"))
	})
}

func TestSharedSendWhoseContextEndsLearnsItsOutcome(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p, sent := w.dial(), make(chan error)
		ctx, cancel := context.WithCancel(t.Context())
		p.once("Send", loseRequest, func() {
			go func() {
				_, err := p.NewProducer(nil).Send(ctx, order("shared"))
				sent <- err
			}()
			synctest.Wait()
			w.afterWrite.Store(new(func() {
				w.afterWrite.Store(new(func() {
					cancel()
					time.Sleep(time.Second / 2)
				}))
			}))
		})
		_, err := p.NewProducer(nil).Send(t.Context(), order("first"))
		require.NoError(t, err)
		require.NoError(t, <-sent)
		require.Error(t, ctx.Err())
	})
}

func TestTransactionIsCheckedAfterItsVerdictHasFailedToArrive(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		opts := &mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxCommit, nil }}
		p := w.dialWith(remote.Options{RetryFor: time.Second})
		_, err := p.NewProducer(opts).SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) {
			p.setNetwork(func(string) netFault { return loseRequest })
			time.AfterFunc(3*time.Second, func() { p.setNetwork(nil) }) // the session survives that
			pass(1500 * time.Millisecond)
			return mq.TxCommit, nil
		}, order("a"))
		require.Error(t, err)
		pass(time.Minute)
		require.Equal(t, []string{"a"}, w.stored("orders"))
	})
}

func TestRequestBeyondTheHostsLimitIsTooLargeAtOnce(t *testing.T) {
	const limit = 2000
	for name, between := range map[string]func(http.Handler) http.Handler{
		"host": func(next http.Handler) http.Handler { return http.MaxBytesHandler(next, limit) },
		"proxy": func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if r.ContentLength > limit {
					rw.WriteHeader(http.StatusRequestEntityTooLarge)
				} else {
					next.ServeHTTP(rw, r)
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				defer pass(time.Second) // the server lingers over a connection whose request it has not read
				w.between = between
				w.crash()
				p, began := w.dial(), time.Now()
				half, large := order(strings.Repeat("x", limit/2)), order(strings.Repeat("x", limit))
				_, err := p.NewProducer(nil).Send(t.Context(), large)
				require.ErrorIs(t, err, mq.ErrTooLarge)
				require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)
				require.Zero(t, time.Since(began))

				errs, wait := sendTogether(t, p, half, half)
				wait()
				require.Equal(t, []error{nil, nil}, errs, "each fits by itself")

				p.run(nil, func(_ context.Context, d *mq.Delivery) error {
					d.SendOnAck(large)
					return nil
				})
				pass(time.Second / 2)
				require.Zero(t, w.backlog().InFlight, "they wait for a retry")
				require.Len(t, w.stored("orders"), 2)
			})
		})
	}
}

func TestConsumerThatClosesWhileItIsOpenedAgainLeavesItsGroup(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var c *mq.PullConsumer
		slow := false
		w.between = func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if slow && strings.HasSuffix(r.URL.Path, "/OpenConsumer") {
					if r.Header.Get("Pocketmq-Cancel") != "" {
						time.Sleep(200 * time.Millisecond)
					} else {
						body, _ := io.ReadAll(r.Body)
						r = r.Clone(context.WithoutCancel(r.Context()))
						r.Body = io.NopCloser(bytes.NewReader(body))
						go c.Close()
						time.Sleep(100 * time.Millisecond)
					}
				}
				next.ServeHTTP(rw, r)
			})
		}
		c, err := w.dial().NewPullConsumer(t.Context(), "billing", orders, nil)
		require.NoError(t, err)
		slow = true
		w.crash()
		_, err = c.Poll(t.Context(), nil)
		require.ErrorIs(t, err, mq.ErrClosed)
		pass(time.Minute)

		w.send("a", "b", "c", "d")
		heir, err := w.broker.NewPullConsumer(t.Context(), "billing", orders, nil)
		require.NoError(t, err)
		rs, err := heir.Poll(t.Context(), nil)
		require.NoError(t, err)
		require.Len(t, rs, 4)
	})
}

func TestCloseLetsAPrepareReachTheDisk(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		producer := p.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxCommit, nil }})
		w.afterWrite.Store(new(func() {
			go p.Close()
			time.Sleep(100 * time.Millisecond)
		}))
		_, err := producer.Prepare(t.Context(), order("a"))
		require.NoError(t, err)
	})
}

func TestConsumerThatStopsWithoutAServerFailsOnlyForLostAcks(t *testing.T) {
	for name, lost := range map[string]bool{"idle": false, "busy": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				c, err := w.dial().NewPushConsumer(t.Context(), "billing", orders, &mq.PushOptions{Concurrency: 1})
				require.NoError(t, err)
				w.send("a")
				ctx, stop := context.WithTimeout(t.Context(), time.Minute)
				defer stop()
				time.AfterFunc(30*time.Second, w.stop)
				err = c.Run(ctx, func(context.Context, *mq.Delivery) error {
					if lost {
						time.Sleep(40 * time.Second)
					}
					return nil
				})
				w.start()
				if lost {
					require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
					require.EqualValues(t, 1, w.backlog().Ready)
				} else {
					require.NoError(t, err)
					require.Zero(t, w.backlog().Ready)
				}
			})
		})
	}
}
