package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/bench/internal/queue"
)

// producers sends messages numbered from 0, without gaps, from several goroutines. It runs once.
type producers struct {
	Params
	corpus *corpus
	total  int64   // if positive, send this many instead of sending for Duration
	ledger *ledger // if set, stay within Window of its arrivals

	next atomic.Int64
	stop atomic.Bool
}

// run returns the number of messages sent, all of them confirmed.
func (p *producers) run(ctx context.Context, s queue.Sink) (int64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	halt := func() { p.stop.Store(true) }
	defer context.AfterFunc(ctx, halt)()
	if p.total == 0 {
		defer time.AfterFunc(p.Duration, halt).Stop()
	}

	var wg sync.WaitGroup
	for range p.Producers {
		wg.Go(func() {
			bodies := p.corpus.buffers(p.Config.Batch)
			for first, n := p.claim(); n > 0; first, n = p.claim() {
				p.corpus.write(bodies[:n], first)
				if err := s.Send(ctx, bodies[:n]); err != nil {
					fail(fmt.Errorf("send: %w", err))
					return
				}
			}
		})
	}
	wg.Wait()
	if ctx.Err() == nil && p.next.Load() == 0 {
		return 0, errors.New("the run was too short to send anything")
	}
	return p.next.Load(), context.Cause(ctx)
}

// claim reserves the numbers of the next batch, waiting for room in the window. At the end of the
// run, n is 0.
func (p *producers) claim() (first, n int64) {
	for !p.stop.Load() {
		first, n = p.next.Load(), int64(p.Config.Batch)
		if p.total > 0 {
			n = min(n, p.total-first)
		}
		if p.ledger != nil && first+n-p.ledger.arrived.Load() > p.Window {
			time.Sleep(queue.PollInterval)
		} else if p.next.CompareAndSwap(first, first+n) {
			return first, n
		}
	}
	return 0, 0
}
