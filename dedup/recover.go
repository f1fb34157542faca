package dedup

import (
	"cmp"
	"time"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/outage"
	"github.com/pocketmq/mq/storage"
)

// guardName is what errors and the log call a guard whose store has failed.
const guardName = "the dedup guard"

// newJournal returns a journal on the guard's store, which has yet to be started.
func (g *Guard) newJournal() *journal.Journal {
	return journal.New(g.store, &g.mu, journal.Config{
		Confirm: storage.Synced, SyncInterval: time.Second, KeepStore: true,
		Seal: g.saveTime, Failed: func(error) { g.wakeUpkeep() },
	})
}

// recoverIfFailed returns once the store works, the guard has given up on it, or it is being closed.
func (g *Guard) recoverIfFailed(recovery *outage.Recovery) {
	g.mu.Lock()
	cause := g.journal.Err()
	if cause != nil {
		g.outage = outage.RecoveringError(guardName, cause)
	}
	g.mu.Unlock()
	if cause == nil {
		return
	}
	_ = g.journal.Close() // It has failed already.
	err := recovery.Run(g.lifetime, cause, g.resume)
	if err == nil || g.lifetime.Err() != nil {
		return
	}
	g.mu.Lock()
	g.outage = outage.FailedError(guardName, err)
	g.end(g.outage)
	g.mu.Unlock()
	_ = g.store.Close() // This frees the directory for another Open.
}

// resume reads the index again, and writes the unstored marks before any call is admitted. The claims and the
// clock go on as they are.
func (g *Guard) resume() error {
	g.mu.Lock()
	j := g.newJournal()
	index := marks.Open(j, &g.steady.History, g.indexConfig)
	if err := j.Err(); err != nil {
		g.mu.Unlock()
		return err
	}
	before := g.index.Stats()
	g.filtered += before.Filtered
	g.lookups += before.Lookups
	g.journal, g.index = j, index
	j.Start()
	err := g.storeMarks()
	if err == nil {
		g.unstored = nil
		g.outage = nil
	}
	g.mu.Unlock()
	if err != nil {
		_ = j.Close() // It has failed already.
	}
	return err
}

// storeMarks always commits, which shows that the store works. More marks may be added while it lets go of the lock.
func (g *Guard) storeMarks() error {
	g.writeTime()
	for stored := 0; ; {
		for _, c := range g.unstored[stored:] {
			g.addMark(c)
		}
		stored = len(g.unstored)
		err := g.await(g.journal.Confirm())
		if err != nil || stored == len(g.unstored) {
			return cmp.Or(err, g.journal.Err())
		}
	}
}
