package engine

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// compactPause is the time between two rounds of compactions, since each holds up some commits.
const compactPause = 10 * time.Second

// compactor is the ranges whose space the store has yet to be asked for.
type compactor struct {
	ends    map[string]keys.Key // by start
	running bool
	idle    signal
	hurry   signal    // raised when the disk is short of space
	rested  time.Time // when the next round may start, in real time
}

func (up *upkeep) compact(start, end keys.Key) {
	store, ok := up.store.(storage.Compacter)
	if !ok {
		return
	}
	c := &up.compactor
	if !c.running {
		c.running, c.ends = true, map[string]keys.Key{}
		up.background.Go(func() { up.runCompactions(up.life, store) })
	}
	c.ends[string(start)] = end
}

func (up *upkeep) runCompactions(ctx context.Context, store storage.Compacter) {
	up.lock()
	defer up.unlock()
	c := &up.compactor
	for len(c.ends) > 0 && up.closedOrErr() == nil {
		if pause := time.Until(c.rested); pause > 0 && !up.disk.freeing {
			if _, err := up.awaitSignalUntil(ctx, &c.hurry, time.After(pause)); err != nil {
				break
			}
		}
		ranges := c.ends
		c.ends = map[string]keys.Key{}
		err := up.await(ctx, up.journal.Confirm()) // the deletes must be in the store
		up.unlock()
		for start, end := range ranges {
			if err == nil {
				err = store.Compact(ctx, []byte(start), end)
			}
		}
		up.lock()
		c.rested = time.Now().Add(compactPause)
		if ctx.Err() == nil {
			up.journal.Fail(err)
		}
	}
	c.running = false
	c.idle.raise()
}
