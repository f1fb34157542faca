package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

// The disk guard has these levels of free space:
//
//  1. Below MinFreeBytes, sends stop.
//  2. Below the spare room, work that copies in order to delete, such as the release of a timer, gives the space back
//     after each step.
//  3. Below half of that, whatever else makes the store grow stops, such as dead letters.
//  4. Below a quarter, only deleting goes on.
//
// At each of them, consumed messages are removed before anything is refused.

const (
	// diskCheckInterval is how long a look at the free space is trusted, since others use the disk too.
	diskCheckInterval = int64(100 * time.Millisecond)
	// diskPause is the time between two attempts to free space that nobody waits for, if the first has found nothing.
	diskPause = int64(time.Second)
	// writeFactor is how many times a change may lie on the disk for a while.
	writeFactor = 4
)

type diskGuard struct {
	free      int64 // at the last look; negative if the store cannot tell
	recorded  int64 // what the journal had passed on by then
	checkedAt int64

	owed    bool // Something has been deleted, whose space has not been asked for.
	freeing bool
	freed   signal
	chore   bool // freeDisk runs in the background, or is about to.
	// After an attempt that has found nothing, the next waits for this time, or until the journal has recorded so much.
	notBefore, notBelow         int64
	log, refusalLog, reclaimLog lograte.Limit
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

func (e *Engine) spareBytes() int64 { return min(e.cfg.MinFreeBytes/2, 64<<20) }

// diskHasRoom reports whether writing size bytes would leave the disk with a given number free.
func (e *Engine) diskHasRoom(size, leave int64) bool {
	if e.cfg.MinFreeBytes <= 0 || e.view {
		return true
	}
	d, now := &e.disk, e.now().Steady
	near := d.free >= 0 && d.free-writeFactor*(e.journal.Recorded()-d.recorded+size) < leave
	if near || now-d.checkedAt >= diskCheckInterval {
		d.free, d.checkedAt, d.recorded = e.freeBytes(), now, e.journal.Recorded()-int64(e.journal.Size())
	}
	return d.free < 0 || d.free-(e.journal.Recorded()-d.recorded)-size >= leave
}

func (s *subscription) HasRoom(bytes int) bool { return s.engine.mayGrow(int64(bytes)) }

// mayGrow reports whether the store may grow by so many bytes that no send has asked for.
func (e *Engine) mayGrow(size int64) bool {
	return e.hasSpareRoom(size) || e.diskHasRoom(size, e.spareBytes()/2)
}

// hasSpareRoom reports whether the disk has room to spare. If not, it has space freed.
func (e *Engine) hasSpareRoom(size int64) bool {
	if e.diskHasRoom(size, e.spareBytes()) {
		return true
	}
	if d := &e.disk; !d.chore && e.stopped == nil && (d.owed || e.now().Steady >= d.notBefore || e.journal.Recorded() >= d.notBelow) {
		d.chore = true
		e.chores.Go(e.freeDiskUnasked)
	}
	return false
}

// awaitSpareRoom lets go of the lock while space is being freed, if the disk has none to spare.
func (e *Engine) awaitSpareRoom(ctx context.Context) {
	if !e.hasSpareRoom(0) && e.disk.chore {
		_ = e.awaitSignal(ctx, &e.disk.freed) // The caller looks for an interruption itself.
	}
}

// mayDelete reports whether a step of deleting may run, which can write again what it keeps.
func (e *Engine) mayDelete() bool { return e.hasSpareRoom(0) || !e.disk.owed && !e.compactor.running }

// mayMove reports whether a step may run that copies so many bytes, and deletes the originals.
func (e *Engine) mayMove(size int64) bool {
	return e.hasSpareRoom(size) || !e.disk.owed && !e.compactor.running && e.diskHasRoom(size, e.spareBytes()/4)
}

// awaitDisk follows a refusal by one of those two. It lets go of the lock until that may have changed, or fails if it cannot.
func (e *Engine) awaitDisk(ctx context.Context) error {
	owed := e.disk.owed || e.compactor.running
	if err := e.freeDisk(ctx); !owed || !errors.Is(err, errs.ErrFull) {
		return err
	}
	return nil
}

func (e *Engine) freeDiskUnasked() {
	e.lock()
	defer e.unlock()
	err := e.refusal()
	if err == nil {
		err = e.freeDisk(e.life)
	}
	e.disk.chore = false
	e.disk.freed.raise()
	if errors.Is(err, errs.ErrFull) {
		e.disk.notBefore = e.now().Steady + diskPause
		e.disk.notBelow = e.journal.Recorded() + e.spareBytes()/16
		e.logLimited(&e.disk.log, slog.LevelWarn, "the disk is nearly full, so dead letters, failing groups and delayed messages may have to wait", func() []any {
			return []any{"error", err}
		})
	}
}

func (e *Engine) logRefusedSend(err error) {
	if errors.Is(err, errs.ErrFull) {
		e.logLimited(&e.disk.refusalLog, slog.LevelError, "sends are refused, since the disk is nearly full", func() []any {
			return []any{"error", err}
		})
	}
}

// freeDisk removes a share of the consumed messages and waits until their space is back. It fails if
// there are none.
func (e *Engine) freeDisk(ctx context.Context) error {
	d := &e.disk
	if d.freeing {
		return e.awaitSignal(ctx, &d.freed)
	}
	d.freeing = true
	e.compactor.hurry.raise()
	defer func() {
		d.freeing = false
		d.freed.raise()
	}()
	if err := e.eachTopic(ctx, func(t *topic) error { return t.reclaimShare(ctx) }); err != nil {
		return err
	}
	freed := false
	d.owed = false
	err := e.eachTopic(ctx, func(t *topic) error {
		freed = t.compactAll() || freed
		return nil
	})
	if err == nil && !freed && !e.compactor.running {
		err = e.eachTopic(ctx, func(t *topic) error {
			freed = t.dropAbsent() || freed
			return nil
		})
	}
	switch {
	case err != nil:
		return err
	case e.compactor.running:
		return e.awaitSignal(ctx, &e.compactor.idle)
	case freed:
		return e.await(ctx, e.journal.Confirm())
	}
	return e.errDiskFull(ctx)
}

// reclaimShare stops early once there is space to ask for, if the disk has none to spare.
func (t *topic) reclaimShare(ctx context.Context) error {
	e, before := t.engine, t.log.Bytes()
	limit := before - max(before/8, 8<<20)
	for !t.deleted && (!e.disk.owed || e.diskHasRoom(0, e.spareBytes())) && t.reclaim(limit) {
		if err := e.await(ctx, e.backpressure()); err != nil {
			return err
		}
	}
	if deleted := before - t.log.Bytes(); deleted > 0 && !t.deleted {
		e.logLimited(&e.disk.reclaimLog, slog.LevelWarn, "consumed messages are deleted before their retention has passed, since the disk is nearly full", func() []any {
			return []any{"topic", t.Name, "bytes", deleted}
		})
	}
	return nil
}

// errDiskFull says which topic takes the most space, and why.
func (e *Engine) errDiskFull(ctx context.Context) error {
	var largest *topic
	for _, t := range e.topics {
		if largest == nil || t.bytes() > largest.bytes() || t.bytes() == largest.bytes() && t.Name < largest.Name {
			largest = t
		}
	}
	advice := "the broker holds no messages, so free some space"
	if largest != nil && largest.bytes() > 0 {
		if err := e.load(ctx, func() { largest.holder() }); err != nil {
			return err
		}
		advice = fmt.Sprintf("topic %q is the largest, with %d bytes; %s, or free some space", largest.Name, largest.bytes(), largest.holder())
	}
	return fmt.Errorf("the disk is %w: it has %d bytes free, and sends stop at %d (Options.MinFreeDiskBytes); %s",
		errs.ErrFull, e.disk.free, e.cfg.MinFreeBytes, advice)
}
