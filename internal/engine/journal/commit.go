package journal

import (
	"cmp"
	"time"

	"github.com/pocketmq/mq/storage"
)

// run commits batches until the journal closes or fails.
func (j *Journal) run() {
	expected := 0
	for range j.wake {
		j.gather(expected)
		j.mu.Lock()
		c, last := j.open, j.closing
		if j.err == nil && c.level != storage.Buffered {
			j.commit()
		}
		if last || j.err != nil {
			break
		}
		expected = int(c.waiters.Load() + j.open.waiters.Load())
		j.mu.Unlock()
		if c != j.open { // Only this goroutine replaces that.
			j.awaitResumed(c)
		}
	}
	if j.syncTimer != nil {
		j.syncTimer.Stop()
	}
	if j.err != nil && j.cfg.Failed != nil {
		j.cfg.Failed(j.err)
	}
	for _, c := range []*Commit{j.inFlight, j.open} {
		if c != nil {
			c.err = cmp.Or(j.err, storage.ErrClosed)
			close(c.done)
		}
	}
	close(j.reads)
	j.mu.Unlock()
	j.scans.Wait()
	if !j.cfg.KeepStore {
		j.closeErr = j.store.Close()
	}
	close(j.stopped)
}

// commit applies the open batch. It lets go of the lock meanwhile.
func (j *Journal) commit() {
	if j.cfg.Seal != nil {
		j.cfg.Seal()
	}
	if j.err != nil {
		return
	}
	c := j.open
	j.recorded += int64(c.batch.Size())
	j.inFlight = c
	j.open = j.newCommit(c.ticket + 1)
	j.pending.reset()

	j.mu.Unlock()
	err := j.store.Apply(&c.batch, c.level)
	j.mu.Lock()

	if err != nil {
		j.Fail(err) // run tells the waiters, once the owner knows
		return
	}
	j.inFlight = nil
	j.windows.update(&c.batch)
	j.pending.reset()
	c.batch.Reset()
	j.spare = c.batch
	// The goroutine that is woken last runs first, and that should be a receiver, not a sender in the middle
	// of a burst. Nobody can tell the order otherwise, since the lock is held.
	close(c.done)
	j.reach(c.ticket, c.level)
}

func (j *Journal) reach(t Ticket, level storage.Durability) {
	for l := storage.Written; l <= level; l++ {
		j.reached[l] = max(j.reached[l], t)
	}
	if level >= j.cfg.Confirm && j.cfg.Confirmed != nil {
		j.cfg.Confirmed(j.reached[j.cfg.Confirm])
	}
	if j.syncTimer == nil && j.reached[storage.Synced] < j.reached[storage.Written] {
		j.syncTimer = time.AfterFunc(j.cfg.SyncInterval, j.sync)
	}
}

// sync runs beside the commits, so that a slow disk does not hold up those that need no sync.
func (j *Journal) sync() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.syncTimer = nil
	upTo := j.reached[storage.Written]
	if j.closing || j.err != nil || j.reached[storage.Synced] >= upTo {
		return
	}
	j.mu.Unlock()
	err := j.store.Sync()
	j.mu.Lock()
	if !j.closing {
		j.Fail(err)
		if j.err == nil {
			j.reach(upTo, storage.Synced)
		}
	}
}
