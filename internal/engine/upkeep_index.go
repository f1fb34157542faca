package engine

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

// A topic's index of classes is built in the background, so that it is ready when a message has to overtake a long backlog.

// leasingCursor returns the lowest cursor of the subscriptions that use the index. Without any subscription, the
// first one may start anywhere.
func (t *topic) leasingCursor() uint64 {
	if len(t.subscriptions) == 0 {
		return t.log.Oldest()
	}
	cursor := t.log.End().Seq
	for _, s := range t.subscriptions {
		if !s.def.Pull {
			cursor = min(cursor, s.Cursor())
		}
	}
	return cursor
}

// watchIndex follows the arrival of messages.
func (t *topic) watchIndex() {
	if t.indexer.serial == 0 && !t.deleted && t.index.Behind() {
		t.engine.alarms.set(&t.indexer, t.engine.now().Steady)
	}
}

func (t *topic) buildIndex() {
	e := t.engine
	if !e.upkeep.diskHasRoom(0, e.cfg.MinFreeBytes) { // Whoever needs it builds it.
		return
	}
	if more := t.index.Build(); more {
		e.alarms.set(&t.indexer, e.now().Steady)
	}
}

// helpIndexMayUnlock makes the sender of priorities or tenants build a topic's index while that lags far behind, for about twice
// as many messages as it sends. Otherwise a fast one would outrun it.
func (sn *sending) helpIndexMayUnlock(ctx context.Context, messages []backend.Outgoing) error {
	const messagesPerStep = 1024
	i := slices.IndexFunc(messages, func(m backend.Outgoing) bool { return m.Head.Has(record.Class) })
	for n := 0; i >= 0 && n < len(messages); n += messagesPerStep {
		t := sn.catalog.topics[messages[i].Topic]
		if t == nil || !t.index.FarBehind() {
			break
		}
		t.buildIndex()
		if err := sn.await(ctx, sn.backpressure()); err != nil {
			return err
		}
	}
	return nil
}
