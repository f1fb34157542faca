package suite_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestSendsShareTheProducersRateAndSaveUpNoBurst(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		p := r.NewProducer(&mq.ProducerOptions{RateLimit: 10})
		pass(time.Hour)
		start, errs := time.Now(), make(chan error)
		for range 21 {
			go func() { errs <- errorOf(p.Send(t.Context(), msg("a"))) }()
		}
		for range 21 {
			require.NoError(t, <-errs)
		}
		require.InDelta(t, 2, time.Since(start).Seconds(), 0.001)
		require.NoError(t, errorOf(p.SendBatch(t.Context(), each(series("%d", 50), msg))))
		require.NoError(t, errorOf(p.Send(t.Context(), msg("a"))))
		require.InDelta(t, 7.1, time.Since(start).Seconds(), 0.001, "a batch counts for its messages")
	})
}

func TestSendThatWaitsForItsTurnCanBeEnded(t *testing.T) {
	suiteEach(t, map[string]string{"cancel": "context", "close producer": "producer", "close broker": "broker"}, func(t *testing.T, r *rig, ended string) {
		p, errs := r.NewProducer(&mq.ProducerOptions{RateLimit: 0.001}), make(chan error, 2)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		require.NoError(t, errorOf(p.Send(ctx, msg("first"))))
		for range 2 {
			go func() { errs <- errorOf(p.Send(ctx, msg("waiting"))) }()
		}
		pass(time.Minute)
		want := mq.ErrClosed
		switch ended {
		case "context":
			cancel()
			want = context.Canceled
		case "producer":
			require.NoError(t, p.Close())
		default:
			r.restart()
		}
		synctest.Wait()
		require.Len(t, errs, 2)
		require.ErrorIs(t, <-errs, want)
		require.ErrorIs(t, <-errs, want)
		require.Equal(t, []string{"first"}, bodies(r.stored(topic)))
	})
}

func TestRateLimitPacesHandlersAndHoldsNothingBack(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		p := r.push(mq.PushOptions{RateLimit: 10}, nil)
		pass(time.Hour)
		r.send(series("%d", 100)...)
		require.Len(t, p.calls(), 1, "idle handlers save up no burst")
		pass(2050 * time.Millisecond)
		require.Len(t, p.calls(), 21)
		require.Equal(t, mq.Backlog{Ready: 79}, r.backlog())
		start := time.Now()
		require.NoError(t, p.stop())
		require.Zero(t, time.Since(start))
		require.Len(t, r.simple().drain(), 79)
	})
}
