package load

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/bench/internal/stats"
)

const (
	// warmUp is the start of a latency run, whose messages are checked but not counted.
	warmUp = 250 * time.Millisecond
	// keptPace is the share of the pace below which a run is marked as too slow.
	keptPace = 0.95
)

// Latency sends at a steady pace from one goroutine, and times each message from the call of Send
// to the entry of the handler. Sleeps are coarser than the pace, so messages go in small bursts.
//
// A system that holds up the sender is not charged for the messages that this makes late. Its rate
// shows it, and so does a note.
func Latency(ctx context.Context, p Params) (sample Sample, err error) {
	gap, length := time.Second/time.Duration(p.PerSecond), warmUp+p.Duration
	l := &ledger{corpus: newCorpus(p.BodyBytes)}
	epoch := time.Now()
	var sentAt []time.Duration
	handledAt := make([]atomic.Int64, length/gap)

	err = p.withQueue(ctx, func(q queue.Queue) error {
		err := q.Consume(ctx, func(body []byte) {
			now := time.Since(epoch)
			if seq, first := l.record(body); first && seq < uint64(len(handledAt)) {
				handledAt[seq].Store(int64(now))
			}
		})
		if err != nil {
			return fmt.Errorf("consume: %w", err)
		}
		sentAt, err = pace(ctx, q, l.corpus, epoch, gap, length)
		if err != nil {
			return err
		}
		if err := l.await(ctx, q, int64(len(sentAt))); err != nil {
			return err
		}
		return l.checkComplete(int64(len(sentAt)))
	})
	if err != nil {
		return Sample{}, err
	}

	var delays []float64
	for seq, at := range sentAt {
		if at-sentAt[0] >= warmUp {
			delays = append(delays, micros(time.Duration(handledAt[seq].Load())-at))
		}
	}
	if len(delays) == 0 {
		return Sample{}, errors.New("no message was sent after the warm-up")
	}
	rate := float64(len(delays)) / p.Duration.Seconds()
	sample = Sample{
		Values:     map[Metric]float64{P50: stats.Quantile(delays, 0.5), P99: stats.Quantile(delays, 0.99), Rate: rate},
		Messages:   int64(len(delays)),
		Duplicates: l.duplicates.Load(),
	}
	if rate < keptPace*float64(p.PerSecond) {
		sample.Notes = []string{"fell behind the pace, which flatters its latency"}
	}
	return sample, nil
}

// pace sends a message every gap for the given length of time, catching up when it is late. It
// returns when each was sent, counted from epoch.
func pace(ctx context.Context, s queue.Sink, c *corpus, epoch time.Time, gap, length time.Duration) ([]time.Duration, error) {
	sentAt := make([]time.Duration, 0, length/gap)
	body := c.buffers(1)
	start := time.Now()
	for seq := int64(0); seq < int64(length/gap) && time.Since(start) < length; seq++ {
		c.write(body, seq)
		time.Sleep(time.Duration(seq)*gap - time.Since(start))
		sentAt = append(sentAt, time.Since(epoch))
		if err := s.Send(ctx, body); err != nil {
			return nil, fmt.Errorf("send: %w", err)
		}
	}
	return sentAt, nil
}
