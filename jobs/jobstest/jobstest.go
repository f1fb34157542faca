// Package jobstest helps to test the jobs of package jobs on a broker of package mqtest.
//
//	b := mqtest.New(t, nil)
//	service := NewService(b.Broker)
//	jobstest.Start(t, service.Workers)
//	...
//	b.Advance(time.Hour) // returns once the jobs, retries and ticks of that hour have run
//
// A handler can also be called directly, with a jobs.Job that has only the fields that it reads.
package jobstest

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/jobs"
	"github.com/pocketmq/mq/mqtest"
)

// Start runs workers until the test ends or stop is called, and fails the test if they return an error. From now on,
// [mqtest.Broker.WaitIdle] and [mqtest.Broker.Advance] wait for their jobs.
func Start(tb testing.TB, w *jobs.Workers) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	wait, err := w.Start(ctx)
	if err != nil {
		cancel()
		tb.Fatalf("jobstest: %v", err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		if err := wait(); err != nil {
			tb.Errorf("jobstest: %v", err)
		}
	})
	tb.Cleanup(stop)
	return stop
}

// Record is a stored job.
type Record[T any] struct {
	*mq.Record
	Args T
}

// Enqueued returns the jobs of a kind, finished or not: those that have been due, oldest first, and then the delayed
// ones. Finished ones go with the queue's Retention, 72 hours by default. It fails the test if one cannot be decoded.
func Enqueued[T any](tb testing.TB, b *mqtest.Broker, k jobs.Kind[T]) []Record[T] {
	tb.Helper()
	queue := cmp.Or(k.Queue, jobs.DefaultQueue)
	records, err := decode(k, slices.Concat(b.Sent(queue), b.Delayed(queue)))
	if err != nil {
		tb.Fatalf("jobstest: a job of the kind %q cannot be decoded: %v", k.Name, err)
	}
	return records
}

// DeadLetters returns the jobs of a kind that have been given up on, oldest first. Each has its reason in Dead. If that
// is that it cannot be decoded, its Args are incomplete.
func DeadLetters[T any](tb testing.TB, b *mqtest.Broker, k jobs.Kind[T]) []Record[T] {
	tb.Helper()
	records, _ := decode(k, b.DeadLetters(cmp.Or(k.Queue, jobs.DefaultQueue)))
	return records
}

// decode returns all of a kind's records, and the first error.
func decode[T any](k jobs.Kind[T], all []*mq.Record) (records []Record[T], err error) {
	for _, r := range all {
		if r.Tag == k.Name {
			record := Record[T]{Record: r}
			err = cmp.Or(err, json.Unmarshal(r.Body, &record.Args))
			records = append(records, record)
		}
	}
	return records, err
}
