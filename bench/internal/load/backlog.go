package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/bench/internal/queue"
)

// Fill leaves a backlog in the directory for [Drain]. It measures nothing.
func Fill(ctx context.Context, p Params) (Sample, error) {
	return Sample{}, p.withQueue(ctx, func(q queue.Queue) error {
		if err := q.Subscribe(ctx); err != nil {
			return fmt.Errorf("subscribe: %w", err)
		}
		_, err := (&producers{Params: p, corpus: newCorpus(p.BodyBytes), total: p.Backlog}).run(ctx, q)
		return err
	})
}

// Drain reopens what [Fill] left and consumes it. The clock runs from the start of the consumer
// until the broker has recorded the last ack; reopening is timed on its own. A system that has not
// finished after Duration is credited with what it has delivered, acked or not.
func Drain(ctx context.Context, p Params) (sample Sample, err error) {
	l := &ledger{corpus: newCorpus(p.BodyBytes)}
	opening := time.Now()
	err = p.withQueue(ctx, func(q queue.Queue) error {
		reopen := time.Since(opening)
		m := startMeter()
		if err := q.Consume(ctx, l.handle); err != nil {
			return fmt.Errorf("consume: %w", err)
		}
		limited, cancel := context.WithTimeout(ctx, p.Duration)
		defer cancel()
		err := l.await(limited, q, p.Backlog)
		arrived := l.arrived.Load()
		cutShort := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && arrived > 0
		if err != nil && !cutShort {
			return fmt.Errorf("drain: %w", err)
		}

		sample = m.stop(arrived)
		sample.Values[Reopen] = micros(reopen) / 1000
		sample.Duplicates = l.duplicates.Load()
		if cutShort {
			sample.Notes = []string{fmt.Sprintf("stopped after %v, so not checked for losses", p.Duration)}
			return l.checkIntact()
		}
		return l.checkComplete(p.Backlog)
	})
	return sample, err
}
