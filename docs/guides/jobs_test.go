package guides_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/jobs"
	"github.com/pocketmq/mq/jobs/jobstest"
	"github.com/pocketmq/mq/mqtest"
)

type Mail struct{ To string }

var SendMail = jobs.Kind[Mail]{Name: "mail", MaxAttempts: 5}

func firstJob(ctx context.Context, dir string) error {
	b, err := mq.Open(dir, nil)
	if err != nil {
		return err
	}
	defer b.Close()
	client := jobs.NewClient(b)
	if _, err := SendMail.Enqueue(ctx, client, Mail{To: "ann@example.com"}, nil); err != nil {
		return err
	}
	workers := jobs.NewWorkers(client, nil)
	jobs.Handle(workers, SendMail, func(ctx context.Context, j *jobs.Job[Mail]) error {
		return deliverMail(ctx, j.Args.To) // nil finishes the job, and an error has it retried
	})
	return workers.Run(ctx) // until ctx ends
}

type mailServer struct{}

func deliverMail(ctx context.Context, to string) error {
	ctx.Value(mailServer{}).(func(string))(to)
	return nil
}

func TestFirstJob(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var got string
	ctx = context.WithValue(ctx, mailServer{}, func(to string) {
		got = to
		stop()
	})
	require.NoError(t, firstJob(ctx, t.TempDir()))
	require.Equal(t, "ann@example.com", got)
}

func logging(ctx context.Context, j *jobs.Info, next func(context.Context) error) error {
	err := next(ctx)
	slog.Debug("job", "kind", j.Kind, "attempt", j.Attempt, "outcome", j.Outcome(err), "error", err)
	return err
}

func TestJobIsRetried(t *testing.T) {
	ctx, org := t.Context(), "acme"
	sendMail := func(context.Context, *jobs.Job[Mail]) error { return errors.New("no route") }

	b := mqtest.New(t, nil)
	client := jobs.NewClient(b.Broker)
	workers := jobs.NewWorkers(client, nil)
	workers.Use(logging)
	jobs.Handle(workers, SendMail, sendMail)
	jobstest.Start(t, workers)

	id, err := SendMail.Enqueue(ctx, client, Mail{To: "ann@example.com"}, &jobs.Options{Priority: 5, Tenant: org})
	require.NoError(t, err)
	require.Equal(t, "ann@example.com", jobstest.Enqueued(t, b, SendMail)[0].Args.To)
	b.Advance(time.Hour)
	require.Equal(t, 5, jobstest.DeadLetters(t, b, SendMail)[0].Dead.Attempts)

	result, err := SendMail.Await(ctx, client, id)
	require.NoError(t, err)
	require.Equal(t, mq.StateDeadLettered, result.State)
}

func TestJobOnASchedule(t *testing.T) {
	ctx, b := t.Context(), mqtest.New(t, nil)
	client := jobs.NewClient(b.Broker)
	nightly := jobs.When{Cron: "30 2 * * *", Zone: "Asia/Tokyo"}
	err := SendMail.Schedule(ctx, client, "nightly-mail", nightly, Mail{To: "ops@example.com"}, nil)
	require.NoError(t, err)
	b.Advance(72 * time.Hour)
	require.Len(t, jobstest.Enqueued(t, b, SendMail), 3)
}
