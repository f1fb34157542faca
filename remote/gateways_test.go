package remote_test

import (
	"context"
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/engine/delivery"
)

// gateway makes the calls of a gateway for one RocketMQ client.
type gateway struct {
	*peer
	backend backend.Backend
	id      backend.ConsumerID
}

func (w *world) gateway(kind backend.ConsumerKind) gateway {
	p := w.dial()
	b := bridge.Get[mq.Broker, mq.Options]().PartsOf(p.Broker).Backend
	id, err := b.OpenConsumer(w.t.Context(), backend.ConsumerSpec{Group: "billing", Kind: kind, Foreign: true}, backend.Subscription{Topic: "orders"})
	require.NoError(w.t, err)
	return gateway{p, b, id}
}

func (g gateway) next() backend.Lease {
	ctx, cancel := context.WithTimeout(g.t.Context(), time.Minute)
	defer cancel()
	leases, err := g.backend.Next(ctx, g.id, nil, make([]backend.Lease, 0, 1))
	require.NoError(g.t, err)
	return leases[0]
}

func (g gateway) settle(l backend.Lease, v delivery.Verdict) error {
	return g.backend.Settle(g.t.Context(), g.id, []backend.Outcome{{Receipt: l.Receipt, Outcome: delivery.Outcome{Verdict: v}}})
}

func TestGatewayForgetsTheLeasesThatWereSettledThroughAnother(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		holder, other := w.gateway(backend.Push), w.gateway(backend.Simple)
		for range 100 {
			w.send("a")
			require.NoError(t, other.settle(holder.next(), delivery.Ack))
		}
		pass(time.Second)
		var opening atomic.Int64
		w.restartBehind(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if path.Base(r.URL.Path) == "OpenConsumer" {
					opening.Store(r.ContentLength)
				}
				next.ServeHTTP(rw, r)
			})
		})
		w.send("b")
		holder.next()
		require.InDelta(t, 100, opening.Load(), 99, "it claims none of them")
	})
}

func TestGatewayDoesNotClaimALeaseWhoseAckCameWhileItWasAway(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		holder, other := w.gateway(backend.Push), w.gateway(backend.Simple)
		w.send("a")
		first := holder.next()
		holder.cutOff()
		w.crash()
		require.ErrorIs(t, other.settle(first, delivery.Ack), mq.ErrStaleReceipt)

		holder.setNetwork(func(string) netFault { return arrives })
		again := holder.next()
		require.Equal(t, first.ID, again.ID)
		require.NoError(t, other.settle(again, delivery.Ack))
		require.Zero(t, w.backlog())
	})
}
