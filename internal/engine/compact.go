package engine

import (
	"context"

	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/storage"
)

// compactor is the ranges whose space the store has yet to be asked for.
type compactor struct {
	ends    map[string]keys.Key // by start
	running bool
	idle    signal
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
		if ctx.Err() == nil {
			e.journal.Fail(err)
		}
	}
	c.running = false
	c.idle.raise()
}
