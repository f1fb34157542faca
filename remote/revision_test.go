package remote_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// restartBehind restarts the server with something between it and the network.
func (w *world) restartBehind(between func(http.Handler) http.Handler) {
	w.between = between
	w.crash()
}

// olderServer answers as the last release does: it tells no revision, and has no schedules, results or cancellations.
func (w *world) olderServer(next http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch method := path.Base(r.URL.Path); {
		case strings.Contains(method, "Schedule"), method == "Cancel", method == "Await", method == "AwaitCancellations":
			_, _ = io.Copy(io.Discard, r.Body)
			http.NotFound(out, r)
		case method == "Hello":
			answer, session := httptest.NewRecorder(), &wire.Session{}
			next.ServeHTTP(answer, r)
			assert.NoError(w.t, proto.Unmarshal(answer.Body.Bytes(), session))
			data, _ := proto.Marshal(&wire.Session{Id: session.GetId(), Pulse: session.GetPulse()})
			out.Header().Set("Content-Type", "application/proto")
			_, _ = out.Write(data)
		default:
			next.ServeHTTP(out, r)
		}
	})
}

func TestWhatAnOlderServerWouldDropIsRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.restartBehind(w.olderServer)
		p, ctx, began := w.dial(), t.Context(), time.Now()
		refused := func(what string) func(any, error) {
			return func(_ any, err error) {
				t.Helper()
				require.ErrorIs(t, err, errors.ErrUnsupported)
				require.ErrorIs(t, err, mq.ErrInvalid)
				require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)
				require.ErrorContains(t, err, what)
			}
		}
		producer := p.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil }})
		urgent := mq.Message{Topic: "orders", Body: []byte("urgent"), Priority: 9}
		refused("Priority")(producer.Send(ctx, urgent))
		refused("Tenant")(producer.SendBatch(ctx, []mq.Message{order("beside it"), {Topic: "orders", Tenant: "acme"}}))
		refused("DedupMode")(producer.Prepare(ctx, mq.Message{Topic: "orders", DedupKey: "k", DedupMode: mq.DedupReplace}))
		refused("RateLimit")(p.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{RateLimit: 1}))
		refused("DeclareSchedule")(p.DeclareSchedule(ctx, "nightly", mq.ScheduleConfig{Cron: "@daily", Message: order("tick")}))
		refused("ListSchedules")(p.Schedules(ctx))
		require.Zero(t, time.Since(began), "no call is tried again")

		sent, err := producer.Send(ctx, order("plain"))
		require.NoError(t, err)
		c := p.simple()
		ds, err := c.Receive(ctx, nil)
		require.NoError(t, err)
		refused("Jitter")(p.UpdateConsumerGroup(ctx, "billing", func(c *mq.ConsumerGroupConfig) { c.Jitter = 0.5 }))
		ds[0].SendOnAck(urgent)
		refused("Priority")(nil, c.Ack(ctx, ds[0]))
		require.NoError(t, c.Nack(ctx, ds[0], mq.Postpone(0)))
		p.run(nil, func(_ context.Context, d *mq.Delivery) error {
			d.SendOnAck(urgent)
			return nil
		})
		pass(time.Second)
		statuses, err := p.Status(ctx, "orders", sent.ID)
		require.NoError(t, err)
		require.Contains(t, statuses[0].Reason, "Priority", "a handler's attempt fails")
		require.Equal(t, []string{"plain"}, w.stored("orders"))

		w.restartBehind(nil)
		pass(2 * time.Second)
		_, err = producer.Send(ctx, urgent)
		require.NoError(t, err, "the same client goes on once the server is upgraded")
	})
}

func TestOlderClientsUpdateKeepsTheSettingsThatItDoesNotKnow(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ctx, limited := t.Context(), mq.ConsumerGroupConfig{RateLimit: 5, TenantRateLimit: 2, TenantConcurrency: 3, Jitter: 0.5}
		update := func() mq.ConsumerGroupConfig {
			_, err := w.broker.DeclareConsumerGroup(ctx, "billing", &limited)
			require.NoError(t, err)
			g, err := w.dial().UpdateConsumerGroup(ctx, "billing", func(c *mq.ConsumerGroupConfig) { *c = mq.ConsumerGroupConfig{MaxAttempts: 3} })
			require.NoError(t, err)
			require.Equal(t, 3, g.Config.MaxAttempts)
			return mq.ConsumerGroupConfig{RateLimit: g.Config.RateLimit, TenantRateLimit: g.Config.TenantRateLimit, TenantConcurrency: g.Config.TenantConcurrency, Jitter: g.Config.Jitter}
		}
		require.Zero(t, update())
		w.restartBehind(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
				if path.Base(r.URL.Path) == "Hello" {
					r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(nil)), 0
				}
				next.ServeHTTP(out, r)
			})
		})
		require.Equal(t, limited, update())
	})
}
