package pebbledb

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Pebble compacts to keep up with writes. Left alone, an idle store keeps its deleted data for good, and so does a blob
// file with one live value. So a pass follows each delete, compaction and opening, and gives the space back.

const (
	reclaimDelay = 15 * time.Second

	// A pass may rewrite the tables on the mere chance of freeing something, at this many bytes a second and at a time.
	reclaimRate  = 128 << 10
	reclaimBurst = 64 << 20

	// minGarbage is the least garbage in blob files that is worth a look.
	minGarbage = 256 << 10
)

type reclaimer struct {
	deleted   atomic.Bool // The memtables may hold a delete.
	rewriting atomic.Bool // Pebble is to rewrite blob files.
	rewritten chan struct{}

	mu    sync.Mutex
	timer *time.Timer // nil unless a pass is due

	turn      chan struct{} // holds a token while space is being reclaimed, and guards what follows
	budget    int64         // bytes of tables
	budgetAt  time.Time
	tolerated int64 // garbage that was spread too thinly over the blob files
}

// scheduleReclaim makes sure that a pass is due.
func (d *database) scheduleReclaim() {
	r := &d.reclaimer
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer == nil && d.life.Err() == nil {
		r.timer = time.AfterFunc(reclaimDelay, func() {
			d.cancelReclaim()
			_ = d.reclaim(d.life, d.compactDeletes) // failStopFS keeps what fails the store.
		})
	}
}

func (d *database) noteDelete() {
	if !d.reclaimer.deleted.Swap(true) {
		d.scheduleReclaim()
	}
}

func (d *database) cancelReclaim() {
	r := &d.reclaimer
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

// Compact leaves the work to a later pass if the disk has too little room for it.
func (d *database) Compact(ctx context.Context, start, end []byte) error {
	return d.reclaim(ctx, func(ctx context.Context) error { return d.db.Compact(ctx, userKey(start), userKey(end), true) })
}

// reclaim has compact drop deleted keys from the tables, and then drops their values from the blob files.
func (d *database) reclaim(ctx context.Context, compact func(context.Context) error) error {
	r := &d.reclaimer
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return d.use(func() error {
		err := compact(ctx)
		if err == nil || errors.Is(err, errNoRoom) {
			err = d.rewriteBlobs(ctx)
		}
		return err
	})
}

// compactDeletes compacts the whole store if it holds deletes, and if that is cheap or promises enough.
func (d *database) compactDeletes(ctx context.Context) error {
	r := &d.reclaimer
	d.failStop.retryRemovals()
	d.refillReserve()
	if r.deleted.Swap(false) {
		if err := d.flush(ctx); err != nil {
			return err
		}
		d.scheduleReclaim() // Pebble takes a moment to estimate what the new table deletes.
	}
	cost, gain, deletes, err := d.estimateCompaction()
	if err != nil || !deletes {
		return err
	}
	r.budget = min(r.budget+int64(time.Since(r.budgetAt).Seconds()*reclaimRate), reclaimBurst)
	r.budgetAt = time.Now()
	if gain < cost/4 {
		if cost > r.budget {
			if cost <= reclaimBurst {
				d.scheduleReclaim()
			}
			return nil
		}
		r.budget -= cost
	}
	return d.db.Compact(ctx, historyKey, []byte{userPrefix + 1}, true)
}

// estimateCompaction returns the size of all tables, an estimate of what compacting them would free, and whether any holds
// deletes. Pebble itself sees to those in the last level.
func (d *database) estimateCompaction() (cost, gain int64, deletes bool, err error) {
	levels, err := d.db.SSTables()
	var points, ranges int64
	for level, tables := range levels {
		for _, table := range tables {
			cost += int64(table.Size)
			if stats := table.TableStats; level < len(levels)-1 {
				deletes = deletes || stats.NumDeletions > 0 || stats.NumEntries == 0 // as when they have not been counted yet
				points += int64(stats.PointDeletionsBytesEstimate)
				ranges += int64(stats.RangeDeletionsBytesEstimate)
			}
		}
	}
	// The estimate for ranges leaves out the values in blob files.
	withValues := 1 + float64(d.db.Metrics().BlobFiles.ReferencedValueSize)/float64(max(cost, 1))
	return cost, points + int64(float64(ranges)*withValues), deletes, err
}

func (d *database) flush(ctx context.Context) error {
	flushed, err := d.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// rewriteBlobs lets Pebble rewrite blob files, which it does in the order of their share of garbage, until that stops paying.
func (d *database) rewriteBlobs(ctx context.Context) error {
	r := &d.reclaimer
	garbage := func() int64 {
		blobs := d.db.Metrics().BlobFiles
		return int64(blobs.ValueSize - blobs.ReferencedValueSize)
	}
	r.tolerated = min(r.tolerated, garbage())
	if garbage() < r.tolerated+minGarbage {
		return nil
	}
	r.rewriting.Store(true)
	defer r.rewriting.Store(false)
	if err := d.flush(ctx); err != nil { // after which Pebble looks for work
		return err
	}
	for busy := true; busy && r.rewriting.Load() && garbage() >= minGarbage && d.failStop.Err() == nil; {
		select {
		case <-r.rewritten:
		case <-time.After(time.Second):
			busy = d.db.Metrics().Compact.NumInProgress > 0
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if !r.rewriting.Load() && !d.compactions.stopped.Load() {
		r.tolerated = garbage()
	}
	return nil
}

func (d *database) rewriteEnds(info pebble.BlobFileRewriteInfo) {
	r := &d.reclaimer
	switch {
	case errors.Is(info.Err, pebble.ErrCancelledCompaction): // The file has gone altogether.
	case info.Err != nil:
		r.rewriting.Store(false)
		d.scheduleReclaim()
	case info.Output.ValueSize > info.Input.ValueSize/8*7:
		r.rewriting.Store(false)
	}
	select {
	case r.rewritten <- struct{}{}:
	default:
	}
}
