package jobs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/jobs"
	"github.com/pocketmq/mq/mqtest"
)

var (
	errBoom = errors.New("boom")
	text    = jobs.Kind[string]{Name: "text"}
)

// rig has a broker, and workers that run one job at a time.
type rig struct {
	*mqtest.Broker
	t       *testing.T
	client  *jobs.Client
	workers *jobs.Workers

	mu    sync.Mutex
	notes []string
	log   bytes.Buffer
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	logger := slog.New(slog.NewTextHandler(r, nil))
	r.Broker = mqtest.New(t, &mqtest.Options{Broker: &mq.Options{Logger: logger}})
	r.client = jobs.NewClient(r.Broker.Broker)
	r.workers = jobs.NewWorkers(r.client, &jobs.WorkerOptions{Concurrency: 1, Logger: logger, DrainTimeout: -1})
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// noted returns the notes, once the workers are idle.
func (r *rig) noted() []string {
	r.WaitIdle()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.notes)
}

func (r *rig) noteArgs(_ context.Context, j *jobs.Job[string]) error {
	r.note("%s", j.Args)
	return nil
}

func (r *rig) noteOutcome(ctx context.Context, j *jobs.Info, next func(context.Context) error) error {
	err := next(ctx)
	r.note("%d %s", j.Attempt, j.Outcome(err))
	return err
}

func (r *rig) enqueue(k jobs.Kind[string], args string, opts *jobs.Options) mq.MessageID {
	r.t.Helper()
	id, err := k.Enqueue(r.t.Context(), r.client, args, opts)
	require.NoError(r.t, err)
	return id
}

func (r *rig) status(id mq.MessageID) mq.MessageStatus {
	r.t.Helper()
	statuses, err := r.Status(r.t.Context(), jobs.DefaultQueue, id)
	require.NoError(r.t, err)
	return statuses[0]
}

func fail(context.Context, *jobs.Job[string]) error { return errBoom }
