package load

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/bench/internal/queue"
)

const (
	pageBits = 1 << 20
	maxPages = 1 << 14
	// stallLimit is how long a run waits for the next message before it calls the rest lost.
	stallLimit = 10 * time.Second
)

type page [pageBits / 64]atomic.Uint64

// ledger records which messages have reached the handler, at a bit each and without locks.
type ledger struct {
	corpus *corpus
	pages  [maxPages]atomic.Pointer[page]

	arrived    atomic.Int64 // distinct, intact messages
	duplicates atomic.Int64
	damaged    atomic.Int64
}

// handle is a consumer's handler.
func (l *ledger) handle(body []byte) { l.record(body) }

// record notes a delivery, and reports whether it is the first of an intact message.
func (l *ledger) record(body []byte) (seq uint64, first bool) {
	seq, intact := l.corpus.read(body)
	if !intact || seq >= pageBits*maxPages {
		l.damaged.Add(1)
		return 0, false
	}
	word, bit := l.locate(seq)
	if word.Or(bit)&bit != 0 {
		l.duplicates.Add(1)
		return seq, false
	}
	l.arrived.Add(1)
	return seq, true
}

func (l *ledger) locate(seq uint64) (word *atomic.Uint64, bit uint64) {
	slot := &l.pages[seq/pageBits]
	if slot.Load() == nil {
		slot.CompareAndSwap(nil, new(page))
	}
	return &slot.Load()[seq%pageBits/64], 1 << (seq % 64)
}

// await returns once n messages have arrived and q has recorded their acks. It leaves the broker
// alone until then, as asking for its state is dearer for some systems than for others.
func (l *ledger) await(ctx context.Context, q queue.Queue, n int64) error {
	var seen int64
	progress := time.Now()
	return queue.Poll(ctx, func() (bool, error) {
		if err := l.checkIntact(); err != nil {
			return false, err
		}
		if now := l.arrived.Load(); now > seen {
			seen, progress = now, time.Now()
		}
		if time.Since(progress) > stallLimit {
			return false, fmt.Errorf("not settled %v after the last delivery: %d of %d messages arrived", stallLimit, seen, n)
		}
		if seen < n {
			return false, nil
		}
		return q.Settled(ctx)
	})
}

func (l *ledger) checkIntact() error {
	if n := l.damaged.Load(); n > 0 {
		return fmt.Errorf("%d messages arrived damaged", n)
	}
	return nil
}

// checkComplete fails unless exactly the messages 0 to n-1 arrived, all intact.
func (l *ledger) checkComplete(n int64) error {
	if err := l.checkIntact(); err != nil {
		return err
	}
	for seq := range uint64(n) {
		if word, bit := l.locate(seq); word.Load()&bit == 0 {
			return fmt.Errorf("message %d of %d never arrived", seq, n)
		}
	}
	if extra := l.arrived.Load() - n; extra > 0 {
		return fmt.Errorf("%d messages arrived that were never sent", extra)
	}
	return nil
}
