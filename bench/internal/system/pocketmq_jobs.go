package system

import (
	"context"
	"errors"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/jobs"
)

// jobArgs is what a job carries, in PocketMQ and in River.
type jobArgs struct {
	Body []byte `json:"body"`
}

var benchJob = jobs.Kind[jobArgs]{Name: "bench"}

// jobQueue is PocketMQ through package jobs, with its defaults.
type jobQueue struct {
	*pocketQueue
	client *jobs.Client
}

func newJobQueue(b *mq.Broker) *jobQueue {
	return &jobQueue{newPocketQueue(b, queue.Config{}), jobs.NewClient(b)}
}

func (q *jobQueue) Send(ctx context.Context, bodies [][]byte) (err error) {
	if len(bodies) == 1 {
		_, err = benchJob.Enqueue(ctx, q.client, jobArgs{bodies[0]}, nil)
		return err
	}
	batch := make([]mq.Message, len(bodies))
	for i, body := range bodies {
		batch[i], err = benchJob.Message(jobArgs{body}, nil)
		if err != nil {
			return err
		}
	}
	_, err = q.producer.SendBatch(ctx, batch)
	return err
}

func (q *jobQueue) Subscribe(context.Context) error { return errors.ErrUnsupported }

func (q *jobQueue) Consume(ctx context.Context, handle func([]byte)) error {
	workers := jobs.NewWorkers(q.client, nil)
	jobs.Handle(workers, benchJob, func(_ context.Context, j *jobs.Job[jobArgs]) error {
		handle(j.Args.Body)
		return nil
	})
	q.stop = background(ctx, workers.Run)
	return nil
}

func (q *jobQueue) Settled(ctx context.Context) (bool, error) {
	b, err := q.broker.Backlog(ctx, jobs.DefaultQueue, jobs.DefaultQueue)
	return b == mq.Backlog{}, err
}
