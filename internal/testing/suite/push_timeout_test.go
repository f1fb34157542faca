package suite_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestSetTimeoutHoldsForOneCallOfAHandler(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send("shorter", "usual", "longer", "usual", "none", "usual")
		took := make(chan string, 6)
		r.push(mq.PushOptions{Concurrency: 1, HandlerTimeout: time.Minute}, func(ctx context.Context, d *mq.Delivery) error {
			switch string(d.Body) {
			case "shorter":
				mq.SetTimeout(ctx, time.Second, errBoom)
			case "longer":
				mq.SetTimeout(ctx, time.Hour, nil)
			case "none":
				mq.SetTimeout(ctx, 0, nil)
			}
			began := time.Now()
			select {
			case <-ctx.Done():
			case <-time.After(2 * time.Minute):
			}
			took <- fmt.Sprint(time.Since(began), " ", context.Cause(ctx))
			return nil
		})
		pass(10 * time.Minute)

		usual := "1m0s the handler timed out after 1m0s: context deadline exceeded"
		for _, want := range []string{"1s " + errBoom.Error(), usual, "2m0s <nil>", usual, "2m0s <nil>", usual} {
			require.Equal(t, want, <-took)
		}
		require.Equal(t, []string{"shorter", "usual", "usual", "usual"}, bodies(r.deadLetters()))
	})
}

func TestOutcomeOfFollowsTheOutermostChoice(t *testing.T) {
	for _, c := range []struct {
		err     error
		outcome mq.TraceKind
		wait    time.Duration
	}{
		{nil, mq.TraceAcked, -1},
		{errBoom, mq.TraceFailed, -1},
		{mq.RetryAfter(-time.Second, errBoom), mq.TraceFailed, 0},
		{mq.RetryAfter(time.Second, mq.DeadLetter(errBoom)), mq.TraceFailed, time.Second},
		{fmt.Errorf("busy: %w", mq.Postpone(time.Minute)), mq.TracePostponed, time.Minute},
		{mq.DeadLetter(mq.Postpone(time.Minute)), mq.TraceDeadLettered, -1},
	} {
		outcome, wait := mq.OutcomeOf(c.err)
		require.Equal(t, c.outcome, outcome, c.err)
		require.Equal(t, c.wait, wait, c.err)
	}
}
