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

func TestANewKindWaitsForAWorkerThatKnowsIt(t *testing.T) {
	r := newRig(t)
	jobs.Handle(r.workers, text, r.noteArgs)
	jobstest.Start(t, r.workers)
	added := jobs.Kind[string]{Name: "added", MaxAttempts: 1}
	r.enqueue(added, "new", &jobs.Options{Priority: 9, OrderKey: "A"})
	r.enqueue(text, "behind it", &jobs.Options{OrderKey: "A"})
	r.enqueue(text, "other", nil)
	r.Advance(5 * 24 * time.Hour)
	require.Equal(t, []string{"other"}, r.noted())
	require.Contains(t, r.logged(), "kind=added")

	// The old workers keep running, and may get the job any number of times more.
	deployed := jobs.NewWorkers(r.client, nil)
	jobs.Handle(deployed, text, r.noteArgs)
	jobs.Handle(deployed, added, r.noteArgs)
	jobstest.Start(t, deployed)
	r.Advance(24 * time.Hour)
	require.Equal(t, []string{"other", "new", "behind it"}, r.noted())
	require.Empty(t, r.DeadLetters(jobs.DefaultQueue))
}

func TestAKindThatNobodyHandlesDoesNotUseUpARateLimit(t *testing.T) {
	r := newRig(t)
	_, err := r.DeclareConsumerGroup(t.Context(), jobs.DefaultQueue, &mq.ConsumerGroupConfig{RateLimit: 1.0 / 60})
	require.NoError(t, err)
	for range 30 {
		r.enqueue(jobs.Kind[string]{Name: "retired"}, "", &jobs.Options{Priority: 9})
	}
	jobs.Handle(r.workers, text, r.noteArgs)
	jobstest.Start(t, r.workers)
	r.Advance(3 * time.Hour)
	for range 20 {
		r.enqueue(text, "", nil)
	}
	r.Advance(time.Hour)
	require.Len(t, r.noted(), 20)
}

func TestAJobIsKeptForTheFirstWorker(t *testing.T) {
	r := newRig(t)
	r.enqueue(text, "early", nil)
	r.Drain("audit", jobs.DefaultQueue, func(context.Context, *mq.Delivery) error { return nil })
	r.Advance(30 * 24 * time.Hour)
	r.Restart()
	jobs.Handle(r.workers, text, r.noteArgs)
	jobstest.Start(t, r.workers)
	require.Equal(t, []string{"early"}, r.noted())
}

func TestAMessageWithoutAKindIsADeadLetter(t *testing.T) {
	r := newRig(t)
	jobs.Handle(r.workers, text, r.noteArgs)
	jobstest.Start(t, r.workers)
	_, err := r.NewProducer(nil).Send(t.Context(), mq.Message{Topic: jobs.DefaultQueue})
	require.NoError(t, err)
	require.Contains(t, r.RequireDeadLetter(jobs.DefaultQueue, mq.Message{Topic: jobs.DefaultQueue}).Dead.Reason, "no tag")
}

func TestAQueueHasItsOwnLimits(t *testing.T) {
	r := newRig(t)
	slow := jobs.Kind[string]{Name: "slow", Queue: "slow"}
	_, err := r.DeclareConsumerGroup(t.Context(), slow.Queue, &mq.ConsumerGroupConfig{RateLimit: 0.1})
	require.NoError(t, err)
	for _, k := range []jobs.Kind[string]{slow, text} {
		jobs.Handle(r.workers, k, r.noteArgs)
		for range 3 {
			r.enqueue(k, k.Name, nil)
		}
	}
	jobstest.Start(t, r.workers)
	require.ElementsMatch(t, []string{"slow", "text", "text", "text"}, r.noted())
	r.Advance(19 * time.Second)
	require.Len(t, r.noted(), 5)
	r.Advance(2 * time.Second)
	require.Len(t, r.noted(), 6)
}

func TestRunReportsMistakes(t *testing.T) {
	handle := func(ks ...jobs.Kind[string]) func(*rig) {
		return func(r *rig) {
			for _, k := range ks {
				jobs.Handle(r.workers, k, fail)
			}
		}
	}
	for want, c := range map[string]struct {
		setUp func(*rig)
		kind  error
	}{
		"no handler":            {handle(), mq.ErrInvalid},
		"has a handler already": {handle(text, jobs.Kind[string]{Name: text.Name, Queue: "other"}), mq.ErrConflict},
		"Name":                  {handle(jobs.Kind[string]{Name: "two words"}), mq.ErrInvalid},
		"MaxAttempts":           {handle(jobs.Kind[string]{Name: "k", MaxAttempts: -1}), mq.ErrInvalid},
		"Backoff":               {handle(jobs.Kind[string]{Name: "k", Backoff: []time.Duration{-1}}), mq.ErrInvalid},
		"Jitter":                {handle(jobs.Kind[string]{Name: "k", Jitter: math.NaN()}), mq.ErrInvalid},
		"bad queue":             {handle(text, jobs.Kind[string]{Name: "k", Queue: "bad queue"}), mq.ErrInvalid},
		"handler is nil":        {func(r *rig) { jobs.Handle(r.workers, text, nil) }, mq.ErrInvalid},
		"middleware is nil":     {func(r *rig) { r.workers.Use(nil) }, mq.ErrInvalid},
		"running already": {func(r *rig) {
			handle(text)(r)
			jobstest.Start(r.t, r.workers)
		}, mq.ErrConflict},
		`reads the topic "orders"`: {func(r *rig) {
			handle(text)(r)
			r.Drain(jobs.DefaultQueue, "orders", nil)
		}, mq.ErrConflict},
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			c.setUp(r)
			err := r.workers.Run(t.Context())
			require.ErrorIs(t, err, c.kind)
			require.ErrorContains(t, err, want)
		})
	}
}

func TestRunEnds(t *testing.T) {
	other := jobs.Kind[string]{Name: "other", Queue: "other"}
	for name, c := range map[string]struct {
		event func(*rig)
		want  error
	}{
		"with a late handler":    {func(r *rig) { jobs.Handle(r.workers, jobs.Kind[string]{Name: "late"}, fail) }, mq.ErrConflict},
		"with the broker":        {func(r *rig) { r.Close() }, mq.ErrClosed},
		"with any of its queues": {func(r *rig) { require.NoError(r.t, r.DeleteConsumerGroup(r.t.Context(), other.Queue)) }, mq.ErrNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			jobs.Handle(r.workers, text, fail)
			jobs.Handle(r.workers, other, fail)
			wait, err := r.workers.Start(t.Context())
			require.NoError(t, err)
			c.event(r)
			require.ErrorIs(t, wait(), c.want)
		})
	}
}

func TestWorkersRunAgainAfterAStop(t *testing.T) {
	r := newRig(t)
	jobs.Handle(r.workers, text, r.noteArgs)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, r.workers.Run(ended))
	jobstest.Start(t, r.workers)()
	r.enqueue(text, "job", nil)
	jobstest.Start(t, r.workers)
	require.Equal(t, []string{"job"}, r.noted())
}
