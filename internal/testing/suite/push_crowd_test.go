package suite_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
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
