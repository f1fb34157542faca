package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/bench/internal/stats"
)

// maxCycles keeps a system that uses TCP from running out of ports.
const maxCycles = 500

// Cycle does what a unit test would, again and again in one process: it opens the system, passes
// one message to a handler, and closes. It reports the median.
func Cycle(ctx context.Context, p Params) (Sample, error) {
	c := newCorpus(p.BodyBytes)
	var times []float64
	for start := time.Now(); len(times) == 0 || len(times) < maxCycles && time.Since(start) < p.Duration; {
		began := time.Now()
		err := p.withQueue(ctx, func(q queue.Queue) error { return roundTrip(ctx, q, c, int64(len(times))) })
		if err != nil {
			return Sample{}, err
		}
		times = append(times, micros(time.Since(began)))
	}
	return Sample{Values: map[Metric]float64{CycleTime: stats.Quantile(times, 0.5)}, Messages: int64(len(times))}, nil
}

func roundTrip(ctx context.Context, q queue.Queue, c *corpus, seq int64) error {
	matched := make(chan bool, 1)
	err := q.Consume(ctx, func(body []byte) {
		got, intact := c.read(body)
		select {
		case matched <- intact && got == uint64(seq):
		default: // a redelivery
		}
	})
	if err != nil {
		return fmt.Errorf("consume: %w", err)
	}
	body := c.buffers(1)
	c.write(body, seq)
	if err := q.Send(ctx, body); err != nil {
		return fmt.Errorf("send: %w", err)
	}
	select {
	case ok := <-matched:
		if !ok {
			return errors.New("the message that arrived is not the one sent")
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the message never arrived: %w", context.Cause(ctx))
	}
}
