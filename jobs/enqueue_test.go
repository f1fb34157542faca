package jobs_test

import (
	"context"
	"math"
	"strings"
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

func TestKeysOfOtherTenantsAndPurposesAreOtherKeys(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("k", 300)
	distinct := []jobs.Options{
		{UniqueKey: "7", Delay: time.Hour}, {DebounceKey: "7", Delay: time.Hour}, {UniqueKey: "7", Tenant: "a"},
		{UniqueKey: "b|7", Tenant: "a"}, {UniqueKey: "7", Tenant: "a|b"}, {UniqueKey: long + "1"}, {UniqueKey: long + "2"},
	}
	for range 2 {
		for _, opts := range distinct {
			_, err := text.Enqueue(t.Context(), r.client, "", &opts)
			require.NoError(t, err)
		}
		require.Len(t, jobstest.Enqueued(t, r.Broker, text), len(distinct))
	}
}

func TestAUniqueJobIsToldThatItHoldsItsOwnKey(t *testing.T) {
	r := newRig(t)
	unique := &jobs.Options{UniqueKey: "sync"}
	refused := make(chan error, 1)
	jobs.Handle(r.workers, text, func(ctx context.Context, _ *jobs.Job[string]) error {
		_, err := text.Enqueue(ctx, r.client, "next", unique)
		refused <- err
		return nil
	})
	jobstest.Start(t, r.workers)
	_, err := text.Enqueue(t.Context(), r.client, "first", unique)
	require.NoError(t, err)
	err = <-refused
	require.ErrorIs(t, err, mq.ErrConflict)
	require.ErrorContains(t, err, "SendOnAck")
}

func TestTwoKindsCannotShareASchedule(t *testing.T) {
	r := newRig(t)
	daily := jobs.When{Cron: "@daily"}
	require.NoError(t, text.Schedule(t.Context(), r.client, "nightly", daily, "", nil))
	require.NoError(t, text.Schedule(t.Context(), r.client, "nightly", daily, "changed", nil))
	err := jobs.Kind[int]{Name: "number"}.Schedule(t.Context(), r.client, "nightly", daily, 1, nil)
	require.ErrorIs(t, err, mq.ErrConflict)
	require.ErrorContains(t, err, `schedule "nightly"`)
}

func TestTheStatusOfAMistypedKindSaysWhyItWaits(t *testing.T) {
	r := newRig(t)
	jobs.Handle(r.workers, text, func(context.Context, *jobs.Job[string]) error { return nil })
	jobstest.Start(t, r.workers)
	id, err := jobs.Kind[string]{Name: "txet"}.Enqueue(t.Context(), r.client, "", nil)
	require.NoError(t, err)
	r.Advance(time.Minute)
	statuses, err := r.Status(t.Context(), jobs.DefaultQueue, id)
	require.NoError(t, err)
	require.Zero(t, statuses[0].Attempts)
	require.Contains(t, statuses[0].Reason, `no handler for the kind "txet"`)
}
