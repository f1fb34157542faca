package suite_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// With this many slow handlers, one fetcher leases and acks for all.
const crowd = 40

func TestManyHandlersHoldNoMoreThanTheyRunAndAckAtOnce(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send(series("%d", 2*crowd+10)...)
		p := r.push(mq.PushOptions{Concurrency: crowd}, working(time.Minute))
		for _, want := range []mq.Backlog{{Ready: crowd + 10, InFlight: crowd}, {Ready: 10, InFlight: crowd}, {InFlight: 10}, {}} {
			require.Equal(t, want, r.backlog())
			pass(time.Minute)
		}
		require.Len(t, p.calls(), 2*crowd+10)
	})
}

func TestManyHandlersLoseNoAckToAStop(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		for range 10 {
			release := make(chan struct{})
			r.send(series("%d", crowd)...)
			p := r.push(mq.PushOptions{Concurrency: 2 * crowd}, func(context.Context, *mq.Delivery) error {
				<-release
				return nil
			})
			require.Len(t, p.calls(), crowd)
			close(release)
			require.NoError(t, p.stop())
		}
		interrupt()
		require.Equal(t, mq.Backlog{}, r.backlog())
	})
}

// slowStore takes 10 ms for each commit.
type slowStore struct{ storage.Store }

func (s slowStore) Apply(b *storage.Batch, d storage.Durability) error {
	time.Sleep(10 * time.Millisecond)
	return s.Store.Apply(b, d)
}

func TestManyHandlersShareTheCommitsThatStartSuspects(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := memstore.New()
		r := newRig(t, memorySite{store}, mq.Options{})
		r.simple()
		r.send(series("%d", 50*crowd)...)
		b := must(mq.OpenStore(slowStore{store.Clone()}, &mq.Options{Logger: slog.New(slog.DiscardHandler)}))
		defer b.Close()
		c := must(b.NewPushConsumer(t.Context(), group, everything, &mq.PushOptions{Concurrency: crowd}))
		go func() { _ = c.Run(t.Context(), working(100*time.Millisecond)) }() // It ends with the broker.
		pass(10 * time.Second)                                                // One commit each would take 20 s.
		require.Equal(t, mq.Backlog{}, must(b.Backlog(t.Context(), group, topic)))
	})
}
