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

func (e *Engine) compact(start, end keys.Key) {
	store, ok := e.store.(storage.Compacter)
	if !ok {
		return
	}
	c := &e.compactor
	if !c.running {
		c.running, c.ends = true, map[string]keys.Key{}
		e.chores.Go(func() { e.runCompactions(e.life, store) })
	}
	c.ends[string(start)] = end
}

func (e *Engine) runCompactions(ctx context.Context, store storage.Compacter) {
	e.lock()
	defer e.unlock()
	c := &e.compactor
	for len(c.ends) > 0 && e.refusal() == nil {
		if pause := time.Until(c.rested); pause > 0 && !e.disk.freeing {
			if _, err := e.awaitSignalUntil(ctx, &c.hurry, time.After(pause)); err != nil {
				break
			}
		}
		ranges := c.ends
		c.ends = map[string]keys.Key{}
		err := e.await(ctx, e.journal.Confirm()) // the deletes must be in the store
		e.unlock()
		for start, end := range ranges {
			if err == nil {
				err = store.Compact(ctx, []byte(start), end)
			}
		}
		e.lock()
		c.rested = time.Now().Add(compactPause)
		if ctx.Err() == nil {
			e.journal.Fail(err)
		}
	}
	c.running = false
	c.idle.raise()
}
