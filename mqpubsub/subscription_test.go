package mqpubsub_test

import (
	"bytes"
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/gcerrors"
	"gocloud.dev/pubsub"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqpubsub"
)

// prefetch acks 200 of 300 messages quickly, which makes the CDK fetch the rest. Each has only one attempt.
func (r *rig) prefetch() *pubsub.Subscription {
	r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
	r.fill(300)
	s := r.subscription(nil)
	for range 200 {
		receive(r.t, s).Ack()
		synctest.Wait()
	}
	require.EqualValues(r.t, 100, r.backlog().InFlight)
	return s
}

func TestSlowApplicationGetsEachPrefetchedMessageOnce(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		s := r.prefetch()
		for range 100 {
			m := receive(t, s)
			pass(time.Minute)
			require.Zero(t, r.backlog().Ready, "none is given back")
			m.Ack()
		}
		require.NoError(t, s.Shutdown(t.Context()))
		require.Empty(t, r.deadLetters())
		require.Zero(t, r.backlog().Ready)
	})
}

func TestShutdownGivesBackWithoutSpendingAnAttempt(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"in time": time.Minute, "with a context that has ended": 0} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T, r *rig) {
				s := r.prefetch()
				unfinished := receive(t, s)
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				if err := s.Shutdown(ctx); timeout > 0 {
					require.NoError(t, err)
				}
				unfinished.Ack()
				require.Empty(t, r.deadLetters())
				require.EqualValues(t, 100, r.backlog().Ready)
			})
		})
	}
}

func TestNackSpendsAnAttemptAndWaitsForTheBackoff(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 2})
		r.fill(1)
		s, began := r.subscription(nil), time.Now()
		receive(t, s).Nack()
		again := receive(t, s)
		require.Equal(t, 10*time.Second, time.Since(began).Round(time.Second))
		again.Nack()
		synctest.Wait()
		require.Equal(t, []string{"0"}, r.deadLetters())
	})
}

func TestMessageThatIsNeverAckedBecomesADeadLetter(t *testing.T) {
	for _, others := range []int{0, 300} {
		inVirtualTime(t, func(t *testing.T, r *rig) {
			r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 3})
			r.fill(1 + others)
			s, attempts := r.subscription(nil), 0
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			for m, err := s.Receive(ctx); err == nil; m, err = s.Receive(ctx) {
				if string(m.Body) == "0" {
					attempts++
				} else {
					m.Ack()
				}
			}
			require.Equal(t, []string{"0"}, r.deadLetters())
			require.Equal(t, 3, attempts)
		})
	}
}

func TestTimeoutSpendsNoAttemptOfWhatIsOnlyPrefetched(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		s := r.prefetch()
		var bodies []string
		for range 60 {
			bodies = append(bodies, string(receive(t, s).Body))
			pass(2 * time.Second)
		}
		pass(16 * time.Minute)
		require.Subset(t, bodies, r.deadLetters())
		require.Zero(t, r.backlog().InFlight)
	})
}

func TestMessageWithoutAnAckComesAgain(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 2})
		r.fill(2)
		var log bytes.Buffer
		s := r.subscription(&mqpubsub.SubscriptionOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		forgotten, later := receive(t, s), receive(t, s)
		pass(14 * time.Minute)
		later.Ack()
		again := receive(t, s)
		require.Equal(t, forgotten.LoggableID, again.LoggableID)
		forgotten.Ack()
		again.Ack()
		require.NoError(t, s.Shutdown(t.Context()))
		require.Empty(t, r.deadLetters())
		require.Contains(t, log.String(), "neither acked nor nacked")
		require.Contains(t, log.String(), "acks have come after")
	})
}

func TestStaleReceiptsLeaveTheSubscriptionRunning(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.fill(2)
		s := r.subscription(nil)
		first, second := receive(t, s), receive(t, s)
		require.NoError(t, r.ResetOffset(t.Context(), "billing", "orders", mq.Latest()))
		first.Ack()
		second.Nack()
		pass(time.Minute)
		r.fill(1)
		receive(t, s).Ack()
		require.NoError(t, s.Shutdown(t.Context()))
	})
}

func TestRefusedSendOnAckFailsOnlyItsMessage(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.fill(20)
		s := r.subscription(nil)
		var ms []*pubsub.Message
		for range 20 {
			ms = append(ms, receive(t, s))
		}
		for _, m := range ms {
			if string(m.Body) == "13" {
				delivery(m).SendOnAck(mq.Message{Topic: "no blanks"})
			}
			delivery(m).SendOnAck(mq.Message{Topic: "invoices"})
			m.Ack()
		}
		require.NoError(t, s.Shutdown(t.Context()))
		require.Equal(t, []string{"13"}, r.deadLetters())
		require.Len(t, r.stored("invoices"), 19)
	})
}

func TestSubscriptionOutlastsAFailureOfTheDisk(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.fill(1)
		s := r.subscription(nil)
		m := receive(t, s)
		r.disk.broken.Store(true)
		m.Ack()
		pass(3 * time.Second)
		r.disk.broken.Store(false)
		pass(2 * time.Minute)
		require.Zero(t, r.backlog().InFlight+r.backlog().Ready)
		r.fill(1)
		receive(t, s).Ack()
	})
}

func TestReceiveFailsOnceTheBrokerIsClosed(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		s := r.subscription(nil)
		require.NoError(t, r.Close())
		_, err := s.Receive(t.Context())
		require.ErrorIs(t, err, mq.ErrClosed)
		require.Equal(t, gcerrors.FailedPrecondition, gcerrors.Code(err))
	})
}

func TestPrefetchIsBounded(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.fill(20_000)
		s := r.subscription(nil)
		for range 10_000 {
			receive(t, s).Ack()
			synctest.Wait()
		}
		require.LessOrEqual(t, r.backlog().InFlight, int64(1001))

		var held []*pubsub.Message
		for range 1500 {
			held = append(held, receive(t, s)) // An application may hold more than that.
		}
		for _, m := range held {
			m.Ack()
		}
	})
}

func TestNothingIsPrefetchedBehindALastAttempt(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 2})
		r.fill(50)
		crashed, err := r.NewSimpleConsumer(t.Context(), "billing", mq.Subscription{Topic: "orders"}, nil)
		require.NoError(t, err)
		_, err = crashed.Receive(t.Context(), &mq.ReceiveOptions{Max: 50})
		require.NoError(t, err)
		s := r.subscription(nil)
		r.fill(100)
		for range 100 { // The CDK's batches grow.
			receive(t, s).Ack()
		}
		pass(31 * time.Second)

		for range 50 {
			m := receive(t, s)
			pass(2 * time.Second)
			require.EqualValues(t, 1, r.backlog().InFlight, "a crash now would make one dead letter")
			m.Ack()
		}
		require.Empty(t, r.deadLetters())
	})
}
