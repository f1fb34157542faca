package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

// diskCheckInterval is how long a look at the free space is trusted, since others use the disk too.
const diskCheckInterval = int64(100 * time.Millisecond)

// diskGuard stops sends before the disk is full, so that acks and deletes still have room.
type diskGuard struct {
	free      int64 // at the last look
	credit    int64 // what may be admitted until the next
	checkedAt int64

	freeing bool
	freed   signal
}

// freeBytes returns the store's free space, or -1 if it cannot tell.
func (e *Engine) freeBytes() int64 {
	if store, ok := e.store.(storage.SpaceReporter); ok {
		if free, err := store.FreeBytes(); err == nil {
			return free
		}
	}
	return -1
}

func (e *Engine) diskHasRoom(size int64) bool {
	if e.cfg.MinFreeBytes <= 0 {
		return true
	}
	d, now := &e.disk, e.now().Steady
	if d.credit -= size; d.credit > 0 && now-d.checkedAt < diskCheckInterval {
		return true
	}
	if d.free, d.checkedAt = e.freeBytes(), now; d.free < 0 {
		d.credit = never
		return true
	}
	d.credit = (d.free - e.cfg.MinFreeBytes - size) / 4 // a message is written more than once
	return d.free-size >= e.cfg.MinFreeBytes
}

// freeDisk removes a share of the consumed messages and waits until their space is back. It fails if
// there are none.
func (e *Engine) freeDisk(ctx context.Context) error {
	d := &e.disk
	if d.freeing {
		return e.awaitSignal(ctx, &d.freed)
	}
	d.freeing = true
	defer func() {
		d.freeing = false
		d.freed.raise()
	}()
	for _, t := range sortedValues(e.topics) {
		limit := t.log.Bytes() - max(t.log.Bytes()/8, 8<<20)
		for !t.deleted && t.reclaim(limit) {
			if err := e.await(ctx, e.backpressure()); err != nil {
				return err
			}
		}
	}
	freed := false
	for _, t := range sortedValues(e.topics) {
		if t.erase(true); t.freed > 0 {
			t.compact()
			freed = true
		}
	}
	if !freed && !e.compactor.running {
		for _, t := range sortedValues(e.topics) {
			freed = t.dropAbsent() || freed
		}
	}
	if !freed && !e.compactor.running {
		return fmt.Errorf("the disk is %w: it has %d bytes free, and sends stop at %d (Options.MinFreeDiskBytes); %s",
			errs.ErrFull, d.free, e.cfg.MinFreeBytes, e.diskHolder())
	}
	if e.compactor.running {
		return e.awaitSignal(ctx, &e.compactor.idle)
	}
	return e.await(ctx, e.journal.Confirm())
}

// diskHolder says, for an error, which topic takes the most space, and why.
func (e *Engine) diskHolder() string {
	var largest *topic
	for _, t := range sortedValues(e.topics) {
		if t.bytes() > 0 && (largest == nil || t.bytes() > largest.bytes()) {
			largest = t
		}
	}
	if largest == nil {
		return "the broker holds no messages, so free some space"
	}
	return fmt.Sprintf("topic %q is the largest, with %d bytes; %s, or free some space", largest.Name, largest.bytes(), largest.holder())
}
