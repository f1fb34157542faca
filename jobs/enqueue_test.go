package jobs_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/jobs"
	"github.com/pocketmq/mq/jobs/jobstest"
)

func TestPrioritiesAndTurnsHoldBetweenKinds(t *testing.T) {
	r := newRig(t)
	other := jobs.Kind[string]{Name: "other"}
	jobs.Handle(r.workers, text, r.noteArgs)
	jobs.Handle(r.workers, other, r.noteArgs)
	for range 10 {
		r.enqueue(text, "noisy", &jobs.Options{Tenant: "noisy"})
	}
	r.enqueue(other, "quiet", &jobs.Options{Tenant: "quiet"})
	r.enqueue(other, "urgent", &jobs.Options{Tenant: "noisy", Priority: 5})
	jobstest.Start(t, r.workers)
	require.Equal(t, "urgent", r.noted()[0])
	require.Contains(t, r.noted()[1:3], "quiet")
}

func TestAUniqueKeyLastsAsLongAsItsJob(t *testing.T) {
	r := newRig(t)
	unique := &jobs.Options{UniqueKey: "K"}
	first := r.enqueue(text, "first", unique)
	require.Equal(t, first, r.enqueue(text, "twin", unique))
	require.NotEqual(t, first, r.enqueue(jobs.Kind[string]{Name: "other"}, "", unique))
	jobs.Handle(r.workers, text, r.noteArgs)
	jobstest.Start(t, r.workers)
	r.WaitIdle()
	r.enqueue(text, "second", unique)
	require.Equal(t, []string{"first", "second"}, r.noted())
}

func TestOnlyTheLastDebouncedJobRuns(t *testing.T) {
	r := newRig(t)
	jobs.Handle(r.workers, text, r.noteArgs)
	jobstest.Start(t, r.workers)
	for _, edit := range []string{"a", "b", "c"} {
		r.enqueue(text, edit, &jobs.Options{DebounceKey: "K", Delay: time.Minute})
		r.Advance(59 * time.Second)
	}
	require.Empty(t, r.noted())
	require.Equal(t, "c", jobstest.Enqueued(t, r.Broker, text)[0].Args)
	r.Advance(time.Second)
	require.Equal(t, []string{"c"}, r.noted())
}

func TestAUniqueScheduleSkipsTicks(t *testing.T) {
	r := newRig(t)
	require.NoError(t, text.Schedule(t.Context(), r.client, "s", jobs.When{Cron: "@every 1h"}, "tick", &jobs.Options{UniqueKey: "s"}))
	r.Advance(5 * time.Hour)
	jobs.Handle(r.workers, text, r.noteArgs)
	jobstest.Start(t, r.workers)
	r.Advance(2 * time.Hour)
	require.Equal(t, []string{"tick", "tick", "tick"}, r.noted())
}

func TestCancelEndsARunningJob(t *testing.T) {
	r := newRig(t)
	started := make(chan struct{})
	r.workers.Use(r.noteOutcome)
	jobs.Handle(r.workers, text, func(ctx context.Context, _ *jobs.Job[string]) error {
		close(started)
		<-ctx.Done()
		return nil
	})
	jobstest.Start(t, r.workers)
	id := r.enqueue(text, "", nil)
	<-started
	require.NoError(t, text.Cancel(t.Context(), r.client, id))
	result, err := text.Await(t.Context(), r.client, id)
	require.NoError(t, err)
	require.Equal(t, mq.StateCancelled, result.State)
	require.Equal(t, []string{"1 cancelled"}, r.noted())
}

func TestAJobHasAResultAndASuccessor(t *testing.T) {
	r := newRig(t)
	first := jobs.Kind[string]{Name: "first"}
	jobs.Handle(r.workers, text, r.noteArgs)
	jobs.Handle(r.workers, first, func(_ context.Context, j *jobs.Job[string]) error {
		next, err := text.Message("after "+j.Args, nil)
		j.SendOnAck(next)
		j.SetResult([]byte("done"))
		return err
	})
	jobstest.Start(t, r.workers)
	result, err := first.Await(t.Context(), r.client, r.enqueue(first, "one", nil))
	require.NoError(t, err)
	require.Equal(t, mq.Result{State: mq.StateCommitted, Body: []byte("done")}, result)
	require.Equal(t, []string{"after one"}, r.noted())
}

func TestEnqueueRefusesWhatWouldGoWrong(t *testing.T) {
	type hidden struct{ to string }
	r := newRig(t)
	errorOf := func(_ mq.MessageID, err error) error { return err }
	with := func(o jobs.Options) error { return errorOf(text.Enqueue(t.Context(), r.client, "", &o)) }
	for want, err := range map[string]error{
		"Name":              errorOf(jobs.Kind[int]{}.Enqueue(t.Context(), r.client, 1, nil)),
		"cannot be encoded": errorOf(jobs.Kind[float64]{Name: "k"}.Enqueue(t.Context(), r.client, math.NaN(), nil)),
		"no exported field": errorOf(jobs.Kind[hidden]{Name: "k"}.Enqueue(t.Context(), r.client, hidden{"ann"}, nil)),
		"needs a Delay":     with(jobs.Options{DebounceKey: "K"}),
		"both":              with(jobs.Options{DebounceKey: "K", UniqueKey: "K", Delay: time.Second}),
		"riority":           with(jobs.Options{Priority: 10}),
		"Mars":              text.Schedule(t.Context(), r.client, "s", jobs.When{Cron: "@daily", Zone: "Mars"}, "", nil),
	} {
		require.ErrorIs(t, err, mq.ErrInvalid, want)
		require.ErrorContains(t, err, want)
	}
	require.Empty(t, r.Sent(jobs.DefaultQueue))
	require.NoError(t, errorOf(jobs.Kind[struct{}]{Name: "k"}.Enqueue(t.Context(), r.client, struct{}{}, nil)))
}
