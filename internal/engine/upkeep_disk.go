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

	compactionDue bool // Something has been deleted, whose space has not been asked for.
	freeing       bool
	freed         signal
	inBackground  bool // freeDisk runs in the background, or is about to.
	// After an attempt that has found nothing, the next waits for this time, or until the journal has recorded so much.
	notBefore, notBelow         int64
	log, refusalLog, reclaimLog lograte.Limit
}

// freeBytes returns the store's free space, or -1 if it cannot tell.
func (up *upkeep) freeBytes() int64 {
	if store, ok := up.store.(storage.SpaceReporter); ok {
		if free, err := store.FreeBytes(); err == nil {
			return free
		}
	}
	return -1
}

func (up *upkeep) spareBytes() int64 { return min(up.cfg.MinFreeBytes/2, 64<<20) }

// diskHasRoom reports whether writing size bytes would leave the disk with a given number free.
func (up *upkeep) diskHasRoom(size, leave int64) bool {
	if up.cfg.MinFreeBytes <= 0 || up.view {
		return true
	}
	d, now := &up.disk, up.now().Steady
	near := d.free >= 0 && d.free-writeFactor*(up.journal.Recorded()-d.recorded+size) < leave
	if near || now-d.checkedAt >= diskCheckInterval {
		d.free, d.checkedAt, d.recorded = up.freeBytes(), now, up.journal.Recorded()-int64(up.journal.Size())
	}
	return d.free < 0 || d.free-(up.journal.Recorded()-d.recorded)-size >= leave
}

func (s *subscription) HasRoom(bytes int) bool { return s.engine.upkeep.mayGrow(int64(bytes)) }

// mayGrow reports whether the store may grow by so many bytes that no send has asked for.
func (up *upkeep) mayGrow(size int64) bool {
	return up.hasSpareRoom(size) || up.diskHasRoom(size, up.spareBytes()/2)
}

// hasSpareRoom reports whether the disk has room to spare. If not, it has space freed.
func (up *upkeep) hasSpareRoom(size int64) bool {
	if up.diskHasRoom(size, up.spareBytes()) {
		return true
	}
	up.freeDiskSoon()
	return false
}

// freeDiskSoon has space freed in the background, unless the last attempt has just found nothing.
func (up *upkeep) freeDiskSoon() {
	if d := &up.disk; !d.inBackground && up.stopped == nil && (d.compactionDue || up.now().Steady >= d.notBefore || up.journal.Recorded() >= d.notBelow) {
		d.inBackground = true
		up.background.Go(up.freeDiskInBackground)
	}
}

// awaitSpareRoom lets go of the lock while space is being freed, if the disk has none to spare.
func (up *upkeep) awaitSpareRoom(ctx context.Context) {
	if !up.hasSpareRoom(0) && up.disk.inBackground {
		_ = up.awaitSignal(ctx, &up.disk.freed) // The caller looks for an interruption itself.
	}
}

// mayDelete reports whether a step of deleting may run, which can write again what it keeps.
func (up *upkeep) mayDelete() bool {
	return up.hasSpareRoom(0) || !up.disk.compactionDue && !up.compactor.running
}

// mayMove reports whether a step may run that copies so many bytes, and deletes the originals.
func (up *upkeep) mayMove(size int64) bool {
	return up.hasSpareRoom(size) || !up.disk.compactionDue && !up.compactor.running && up.diskHasRoom(size, up.spareBytes()/4)
}

// awaitDisk follows a refusal by one of those two. It lets go of the lock until that may have changed, or fails if it cannot.
func (up *upkeep) awaitDisk(ctx context.Context) error {
	due := up.disk.compactionDue || up.compactor.running
	if err := up.freeDiskMayUnlock(ctx); !due || !errors.Is(err, errs.ErrFull) {
		return err
	}
	return nil
}

func (up *upkeep) freeDiskInBackground() {
	up.lock()
	defer up.unlock()
	err := up.closedOrErr()
	if err == nil {
		err = up.freeDiskMayUnlock(up.life)
	}
	up.disk.inBackground = false
	up.disk.freed.raise()
	if errors.Is(err, errs.ErrFull) {
		up.disk.notBefore = up.now().Steady + diskPause
		up.disk.notBelow = up.journal.Recorded() + up.spareBytes()/16
		up.logLimited(&up.disk.log, slog.LevelWarn, "the disk is nearly full, so dead letters, failing groups and delayed messages may have to wait", func() []any {
			return []any{"error", err}
		})
	}
}

func (up *upkeep) logRefusedSend(err error) {
	if errors.Is(err, errs.ErrFull) {
		up.logLimited(&up.disk.refusalLog, slog.LevelError, "sends are refused, since the disk is nearly full", func() []any {
			return []any{"error", err}
		})
	}
}

// freeDiskMayUnlock removes a share of the consumed messages and waits until their space is back. It fails if
// there are none.
func (up *upkeep) freeDiskMayUnlock(ctx context.Context) error {
	d := &up.disk
	if d.freeing {
		return up.awaitSignal(ctx, &d.freed)
	}
	d.freeing = true
	up.compactor.hurry.raise()
	defer func() {
		d.freeing = false
		d.freed.raise()
	}()
	if err := up.catalog.eachTopicMayUnlock(ctx, func(t *topic) error { return t.reclaimShareMayUnlock(ctx) }); err != nil {
		return err
	}
	freed := false
	d.compactionDue = false
	err := up.catalog.eachTopicMayUnlock(ctx, func(t *topic) error {
		freed = t.compactAll() || freed
		return nil
	})
	if err == nil && !freed && !up.compactor.running {
		err = up.catalog.eachTopicMayUnlock(ctx, func(t *topic) error {
			freed = t.dropAbsent() || freed
			return nil
		})
	}
	switch {
	case err != nil:
		return err
	case up.compactor.running:
		return up.awaitSignal(ctx, &up.compactor.idle)
	case freed:
		return up.await(ctx, up.journal.Confirm())
	}
	return up.diskFullErrorMayUnlock(ctx)
}

// reclaimShareMayUnlock stops early once there is space to ask for, if the disk has none to spare.
func (t *topic) reclaimShareMayUnlock(ctx context.Context) error {
	e, before := t.engine, t.log.Bytes()
	limit := before - max(before/8, 8<<20)
	for !t.deleted && (!e.upkeep.disk.compactionDue || e.upkeep.diskHasRoom(0, e.upkeep.spareBytes())) && t.reclaim(limit) {
		if err := e.await(ctx, e.backpressure()); err != nil {
			return err
		}
	}
	if deleted := before - t.log.Bytes(); deleted > 0 && !t.deleted {
		e.logLimited(&e.upkeep.disk.reclaimLog, slog.LevelWarn, "consumed messages are deleted before their retention has passed, since the disk is nearly full", func() []any {
			return []any{"topic", t.Name, "bytes", deleted}
		})
	}
	return nil
}

// diskFullErrorMayUnlock says which topic takes the most space, and why.
func (up *upkeep) diskFullErrorMayUnlock(ctx context.Context) error {
	var largest *topic
	for _, t := range up.catalog.topics {
		if largest == nil || t.bytes() > largest.bytes() || t.bytes() == largest.bytes() && t.Name < largest.Name {
			largest = t
		}
	}
	advice := "the broker holds no messages, so free some space"
	if largest != nil && largest.bytes() > 0 {
		if err := up.loadMayUnlock(ctx, func() { largest.whyFull() }); err != nil {
			return err
		}
		advice = fmt.Sprintf("topic %q is the largest, with %d bytes; %s, or free some space", largest.Name, largest.bytes(), largest.whyFull())
	}
	return fmt.Errorf("the disk is %w: it has %d bytes free, and sends stop at %d (Options.MinFreeDiskBytes); %s",
		errs.ErrFull, up.disk.free, up.cfg.MinFreeBytes, advice)
}
