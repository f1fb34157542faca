package sqltx

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/sqltable"
)

// A row is deleted only after the broker has said that its transaction has a verdict. That a broker does not know the
// transaction proves nothing, since the row may be another broker's. So these intervals affect only the table's size.
const deleteInterval, sweepInterval = time.Second, time.Minute

func (p *Producer) startCleaning() {
	const failed = "the table could not be cleaned"
	p.cleaners.Go(func() {
		for p.pause(deleteInterval) {
			p.warn(failed, p.deleteSpent(p.open))
		}
	})
	p.cleaners.Go(func() {
		old, err := p.sweep(p.open, nil)
		p.warn(failed, err)
		for p.pause(sweepInterval) {
			old, err = p.sweep(p.open, old)
			p.warn(failed, err)
		}
	})
}

// pause waits, and reports whether the producer and its broker are still open.
func (p *Producer) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-p.open.Done():
	case <-p.broker.Done():
	}
	return false
}

// spend has a row deleted soon, together with others.
func (p *Producer) spend(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spent[key] = true
}

// deleteSpent keeps the keys that it fails to delete, since an outage may outlast the broker's memory of their verdicts.
func (p *Producer) deleteSpent(ctx context.Context) error {
	p.mu.Lock()
	keys := slices.Collect(maps.Keys(p.spent))
	p.mu.Unlock()
	for batch := range slices.Chunk(keys, sqltable.MaxKeys) {
		if err := p.table.delete(ctx, batch...); err != nil {
			return err
		}
		p.mu.Lock()
		for _, key := range batch {
			delete(p.spent, key)
		}
		p.mu.Unlock()
	}
	return nil
}

// sweep finishes the rows that their processes have left behind. Most rows are about to be deleted by those, so it takes
// only the old keys, which the previous sweep has returned, or all if they are nil.
func (p *Producer) sweep(ctx context.Context, old map[string]bool) (seen map[string]bool, err error) {
	seen = map[string]bool{}
	for after := ""; ; {
		rows, err := p.table.readAfter(ctx, after)
		if err != nil || len(rows) == 0 {
			return seen, err
		}
		for _, r := range rows {
			after = r.Key
			seen[r.Key] = true
			if old != nil && !old[r.Key] {
				continue
			}
			if err := p.finish(ctx, r.Key, mq.TxID(r.Value)); err != nil {
				return nil, err
			}
		}
	}
}

// finish commits the messages of a committed row, or repeats that verdict, and then spends the row.
func (p *Producer) finish(ctx context.Context, key string, id mq.TxID) error {
	if id == unprepared { // Its function has committed by itself, which Do has yet to learn from the row.
		return nil
	}
	if id != noMessages {
		err := p.broker.ResolveTx(ctx, id, mq.TxCommit)
		switch {
		case errors.Is(err, mq.ErrNotFound), errors.Is(err, mq.ErrInvalid):
			return nil
		case errors.Is(err, mq.ErrConflict):
			p.warn("the messages of a committed transaction were rolled back by hand", err)
		case err != nil:
			return err
		}
	}
	p.spend(key)
	return nil
}
