package load

import (
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq/bench/internal/queue"
)

// EndToEnd sends and consumes at once, as fast as the system allows. The clock runs from the first
// send until the broker has recorded the last ack.
func EndToEnd(ctx context.Context, p Params) (sample Sample, err error) {
	l := &ledger{corpus: newCorpus(p.BodyBytes)}
	err = p.withQueue(ctx, func(q queue.Queue) error {
		handle := func(body []byte) {
			time.Sleep(p.Config.HandlerTime)
			l.handle(body)
		}
		if err := q.Consume(ctx, handle); err != nil {
			return fmt.Errorf("consume: %w", err)
		}
		m := startMeter()
		sent, err := (&producers{Params: p, corpus: l.corpus, ledger: l}).run(ctx, q)
		if err != nil {
			return err
		}
		if err := l.await(ctx, q, sent); err != nil {
			return err
		}
		sample = m.stop(sent)
		sample.Duplicates = l.duplicates.Load()
		return l.checkComplete(sent)
	})
	return sample, err
}

// Store times sends alone, and reads nothing back. It is all that a bare storage layer can do.
func Store(ctx context.Context, p Params) (sample Sample, err error) {
	c := newCorpus(p.BodyBytes)
	err = p.withSink(ctx, func(s queue.Sink) error {
		m := startMeter()
		sent, err := (&producers{Params: p, corpus: c}).run(ctx, s)
		if err != nil {
			return err
		}
		sample = m.stop(sent)
		return nil
	})
	return sample, err
}

// Send is [Store] for a queue: off the clock, it then reopens the queue and checks every message.
func Send(ctx context.Context, p Params) (Sample, error) {
	sample, err := Store(ctx, p)
	if err != nil {
		return Sample{}, err
	}
	p.Config.Durable = false // only to make the check quick
	l := &ledger{corpus: newCorpus(p.BodyBytes)}
	return sample, p.withQueue(ctx, func(q queue.Queue) error {
		if err := q.Consume(ctx, l.handle); err != nil {
			return fmt.Errorf("consume: %w", err)
		}
		if err := l.await(ctx, q, sample.Messages); err != nil {
			return err
		}
		return l.checkComplete(sample.Messages)
	})
}
