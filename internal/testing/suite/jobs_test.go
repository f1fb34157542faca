package suite_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/jobs"
	"github.com/pocketmq/mq/jobs/jobstest"
)

func TestJobsFollowTheirKindOnEveryBackend(t *testing.T) {
	k := jobs.Kind[string]{Name: "k", MaxAttempts: 20, Backoff: []time.Duration{time.Second}, Timeout: time.Minute}
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		ids := map[string]mq.MessageID{}
		for _, args := range []string{"succeed", "fail", "hang"} {
			ids[args] = must(k.Enqueue(t.Context(), jobs.NewClient(r.Broker), args, &jobs.Options{Priority: 5, Tenant: args, UniqueKey: args}))
		}
		interrupt()

		client := jobs.NewClient(r.Broker)
		require.Equal(t, ids["fail"], must(k.Enqueue(t.Context(), client, "again", &jobs.Options{Tenant: "fail", UniqueKey: "fail"})))
		workers, causes := jobs.NewWorkers(client, nil), make(chan error, k.MaxAttempts)
		jobs.Handle(workers, k, func(ctx context.Context, j *jobs.Job[string]) error {
			j.SetResult([]byte("done"))
			switch j.Args {
			case "fail":
				return errBoom
			case "hang":
				<-ctx.Done()
				causes <- context.Cause(ctx)
			}
			return nil
		})
		stop := jobstest.Start(t, workers)
		defer stop()
		require.ErrorIs(t, <-causes, context.DeadlineExceeded)
		pass(10 * time.Second)
		require.NoError(t, k.Cancel(t.Context(), client, ids["hang"]))
		require.ErrorIs(t, <-causes, mq.ErrCancelled)

		require.Equal(t, mq.StateCancelled, must(k.Await(t.Context(), client, ids["hang"])).State)
		require.Equal(t, mq.Result{State: mq.StateCommitted, Body: []byte("done")}, must(k.Await(t.Context(), client, ids["succeed"])))
		require.Equal(t, mq.Result{State: mq.StateDeadLettered, Reason: "boom"}, must(k.Await(t.Context(), client, ids["fail"])))
		require.Equal(t, k.MaxAttempts, must(r.Status(t.Context(), jobs.DefaultQueue, ids["fail"]))[0].Attempts)
	})
}
