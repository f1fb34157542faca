package jobs_test

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/jobs"
	"github.com/pocketmq/mq/jobs/jobstest"
)

func TestMiddlewareSeesWhatBecomesOfAJob(t *testing.T) {
	failsTwice := []string{"1 retried", "2 dead-lettered"}
	for name, c := range map[string]struct {
		first, later func(context.Context) error
		outcomes     []string
		reason       string // of its dead letter
	}{
		"an ack":         {first: returning(nil), outcomes: []string{"1 acked"}},
		"a retry":        {first: returning(errBoom), later: returning(nil), outcomes: []string{"1 retried", "2 acked"}},
		"a postponement": {first: returning(mq.Postpone(time.Second)), later: returning(nil), outcomes: []string{"1 postponed", "1 acked"}},
		"a dead letter":  {first: returning(fmt.Errorf("no: %w", mq.DeadLetter(errBoom))), outcomes: []string{"1 dead-lettered"}, reason: "no: boom"},
		"errors":         {first: returning(errBoom), outcomes: failsTwice, reason: "boom"},
		"chosen waits":   {first: returning(mq.RetryAfter(0, errBoom)), outcomes: failsTwice, reason: "boom"},
		"panics":         {first: func(context.Context) error { panic("secret") }, outcomes: failsTwice, reason: "the job panicked: secret"},
		"timeouts": {
			first:    func(ctx context.Context) error { <-ctx.Done(); return nil },
			outcomes: failsTwice, reason: "the job timed out after 1m0s: context deadline exceeded",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			k := jobs.Kind[string]{Name: "k", MaxAttempts: 2, Timeout: time.Minute}
			calls := 0
			r.workers.Use(r.noteOutcome)
			jobs.Handle(r.workers, k, func(ctx context.Context, j *jobs.Job[string]) error {
				assert.Equal(t, j.Attempt == 2, j.LastAttempt)
				r.mu.Lock()
				calls++
				later := calls > 1 && c.later != nil
				r.mu.Unlock()
				if later {
					return c.later(ctx)
				}
				return c.first(ctx)
			})
			jobstest.Start(t, r.workers)
			id := r.enqueue(k, "", nil)
			r.Elapse(time.Hour)

			require.Equal(t, c.outcomes, r.noted())
			if c.reason == "" {
				require.Equal(t, mq.StateCommitted, r.status(id).State)
			} else {
				dead := jobstest.DeadLetters(t, r.Broker, k)[0].Dead
				require.Equal(t, c.reason, dead.Reason)
				require.Equal(t, len(c.outcomes), dead.Attempts)
			}
		})
	}
}

func returning(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func TestMiddlewareNestsAndDecides(t *testing.T) {
	r := newRig(t)
	r.workers.Use(r.noteOutcome, func(ctx context.Context, _ *jobs.Info, next func(context.Context) error) error {
		return mq.DeadLetter(next(ctx))
	})
	jobs.Handle(r.workers, text, fail)
	r.workers.Use(func(context.Context, *jobs.Info, func(context.Context) error) error { panic("inner") })
	jobstest.Start(t, r.workers)
	id := r.enqueue(text, "", nil)
	require.Equal(t, []string{"1 dead-lettered"}, r.noted())
	require.Equal(t, "the job panicked: inner", r.status(id).Reason)
}

func TestEachKindHasItsOwnRetryPolicy(t *testing.T) {
	r := newRig(t)
	began := r.Now()
	for _, k := range []jobs.Kind[string]{
		{Name: "own", MaxAttempts: 4, Backoff: []time.Duration{time.Second, 7 * time.Second}, Jitter: -1},
		{Name: "usual", MaxAttempts: 4, Jitter: -1},
	} {
		jobs.Handle(r.workers, k, func(_ context.Context, j *jobs.Job[string]) error {
			r.note("%s %v", j.Kind, r.Now().Sub(began))
			return errBoom
		})
		r.enqueue(k, "", nil)
	}
	many := jobs.Kind[string]{Name: "many", MaxAttempts: 30}
	for _, k := range []jobs.Kind[string]{text, many} {
		jobs.Handle(r.workers, k, fail)
		r.enqueue(k, "", nil)
	}
	jobstest.Start(t, r.workers)
	r.Advance(72 * time.Hour)

	require.Equal(t, []string{"own 0s", "usual 0s", "own 1s", "own 8s", "usual 10s", "own 15s", "usual 40s", "usual 1m40s"}, r.noted())
	require.Equal(t, 17, jobstest.DeadLetters(t, r.Broker, text)[0].Dead.Attempts)
	require.Equal(t, 30, jobstest.DeadLetters(t, r.Broker, many)[0].Dead.Attempts)
}

func TestJobsThatFailTogetherComeBackApart(t *testing.T) {
	r := newRig(t)
	jobs.Handle(r.workers, text, fail)
	jobstest.Start(t, r.workers)
	var waits []time.Duration
	for range 100 {
		id := r.enqueue(text, "", nil)
		r.WaitIdle()
		waits = append(waits, r.status(id).Until.Sub(r.Now()))
	}
	require.InDelta(t, 8500*time.Millisecond, slices.Min(waits), float64(500*time.Millisecond))
	require.InDelta(t, 11500*time.Millisecond, slices.Max(waits), float64(500*time.Millisecond))
}

func TestAJobThatHangsObeysItsKind(t *testing.T) {
	r := newRig(t)
	k := jobs.Kind[string]{Name: "k", MaxAttempts: 2, Timeout: time.Minute, Backoff: []time.Duration{time.Hour}, Jitter: -1}
	release := make(chan struct{})
	defer close(release)
	jobs.Handle(r.workers, k, func(context.Context, *jobs.Job[string]) error {
		<-release
		return nil
	})
	jobstest.Start(t, r.workers)
	id := r.enqueue(k, "", nil)
	r.Elapse(62*time.Minute - time.Second)
	require.Equal(t, mq.StateInFlight, r.status(id).State)
	r.Elapse(time.Second)
	require.Equal(t, 2, jobstest.DeadLetters(t, r.Broker, k)[0].Dead.Attempts)
}

// A backup that is made during a handler is what a crash in that handler would leave.
func TestAJobThatCrashesObeysItsKind(t *testing.T) {
	k := jobs.Kind[string]{Name: "k", MaxAttempts: 2}
	dir, runs := t.TempDir(), 0
	var id mq.MessageID
	var result mq.Result
	for crashed := true; crashed; {
		require.Less(t, runs, 10)
		b, err := mq.Open(dir, &mq.Options{Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		client := jobs.NewClient(b)
		if id == "" {
			id, err = k.Enqueue(t.Context(), client, "", nil)
			require.NoError(t, err)
		}
		crashed, dir = false, filepath.Join(t.TempDir(), "crashed")
		workers := jobs.NewWorkers(client, nil)
		jobs.Handle(workers, k, func(ctx context.Context, _ *jobs.Job[string]) error {
			crashed = true
			runs++
			return b.Backup(ctx, dir)
		})
		stop := jobstest.Start(t, workers)
		result, err = k.Await(t.Context(), client, id)
		require.NoError(t, err)
		stop()
		require.NoError(t, b.Close())
	}
	require.Equal(t, k.MaxAttempts+1, runs, "the first crash is not counted")
	require.Equal(t, mq.StateDeadLettered, result.State)
	require.Equal(t, "the job has no attempts left of its 2: the process died while the handler was running", result.Reason)
}

func TestStoppingSpendsNoAttempt(t *testing.T) {
	r := newRig(t)
	k := jobs.Kind[string]{Name: "k", MaxAttempts: 1}
	started := make(chan struct{})
	r.workers.Use(r.noteOutcome)
	jobs.Handle(r.workers, k, func(ctx context.Context, _ *jobs.Job[string]) error {
		close(started)
		<-ctx.Done()
		return ctx.Err()
	})
	stop := jobstest.Start(t, r.workers)
	id := r.enqueue(k, "", nil)
	<-started
	stop()
	require.Equal(t, []string{"1 interrupted"}, r.noted())
	require.Equal(t, mq.MessageStatus{ConsumerGroup: jobs.DefaultQueue, State: mq.StateReady}, r.status(id))
}

func TestArgumentsThatCannotBeDecodedAreADeadLetter(t *testing.T) {
	type args struct {
		N  int8
		At time.Time
	}
	k := jobs.Kind[args]{Name: "k"}
	for body, reason := range map[string]string{
		``:                 "the body is not JSON, at byte 0 of 0",
		`secret`:           "the body is not JSON, at byte 1 of 6",
		`"secret"`:         "a value does not fit the type jobs_test.args",
		`{"N": 4711}`:      "the field N does not fit the type int8",
		`{"At": "secret"}`: "a value was refused with a *time.ParseError",
	} {
		r := newRig(t)
		r.workers.Use(r.noteOutcome)
		jobs.Handle(r.workers, k, func(context.Context, *jobs.Job[args]) error { return nil })
		jobstest.Start(t, r.workers)
		_, err := r.NewProducer(nil).SendBatch(t.Context(), []mq.Message{
			{Topic: jobs.DefaultQueue, Tag: k.Name, Body: []byte(body)},
			{Topic: jobs.DefaultQueue, Tag: k.Name, Body: []byte(`{"N": 1, "AddedLater": true}`)},
		})
		require.NoError(t, err)
		require.Equal(t, []string{"1 dead-lettered", "1 acked"}, r.noted())
		require.Equal(t, "the arguments cannot be decoded as jobs_test.args: "+reason, jobstest.DeadLetters(t, r.Broker, k)[0].Dead.Reason)
		require.NotContains(t, r.logged(), "secret")
	}
}
