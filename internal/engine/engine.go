// Package engine is the broker: it implements backend.Backend on a store.
//
// One mutex guards all state. A call takes it, changes memory and records the same change in the
// journal, lets go, and waits for the commit that carries the change. So the store always holds a
// state that memory once had, and opening the store is the only recovery there is. A write
// that fails stops the engine, so memory is never rolled back.
//
// The lock is never held for long. Work that grows with the data runs in steps, and what a step reads from the store
// is loaded first, with the lock let go. The name of a function that may let go of the lock starts with await or ends in
// MayUnlock. After calling one, check again whatever was found before: a topic may be gone, or the engine stopped. Any
// other function runs within one critical section, and so all that it records reaches the store together.
//
// The engine has these parts, and each file's name starts with that of its part:
//
//   - core: the lock, commits, time and alarms.
//   - catalog: topics, consumer groups and subscriptions.
//   - upkeep: retention, the disk's space and alerts.
//   - send and txn: the way into a topic, for plain, delayed and half messages.
//   - schedule: messages that are sent by the clock.
//   - deliver: consumers, and the way out.
//   - operate: inspecting and repairing.
//   - shard: what an engine needs as one of several.
//
// The packages below this one are its mechanisms. None of them knows the engine.
package engine

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

// Config is what an engine is given. Every field up to Random must be set, but for OnAlert.
type Config struct {
	Confirm       storage.Durability // what a call waits for: Written or Synced
	SyncInterval  time.Duration
	MaxBodyBytes  int
	CacheBytes    int64
	ServerBytes   int64 // for those who serve the engine over a network
	MinFreeBytes  int64 // no guard unless positive
	AlertAt       int64 // no alerts unless positive
	OnAlert       func(mqtype.BacklogAlert)
	RequireTopics bool
	Logger        *slog.Logger
	Clock         clock.Clock
	// LongestSleep bounds how late an alarm is when the wall clock steps forward, as it does when a
	// machine wakes up: timers run on the monotonic clock, which may have stood still.
	LongestSleep time.Duration
	Random       func() uint64 // called only by Open
	// Replicated is set if the store is a cluster's, so that its failure may be only a change of leader.
	Replicated bool
	// ReclaimTime is how long, in real time, the push consumers of the last run have to reclaim their leases before their
	// subscriptions deliver again.
	ReclaimTime time.Duration
	// KeepStore leaves the store open for a successor, which is given this engine's Carryover.
	KeepStore bool
	Carryover *Carryover

	// Shard is its number in a cluster. HeldKeys asks another shard, and is needed if there are any.
	Shard    int
	HeldKeys func(ctx context.Context, shard int, query backend.KeyQuery) (backend.HeldKeys, error)
}

// Engine is an open broker. Its parts implement backend.Backend, and it opens, stops and closes them. Each part holds
// those that it may call, which all come before it here.
type Engine struct {
	*core
	*catalog
	*upkeep
	*sending
	*scheduling
	*transacting
	*delivering
	*operating
	*sharding

	closed func() error
}

var _ backend.Part = (*Engine)(nil)

func (e *Engine) Done() <-chan struct{} { return e.life.Done() }

func (e *Engine) Err() error { return context.Cause(e.life) }

func (e *Engine) Close() error { return e.closed() }

var errBrokerClosed = fmt.Errorf("the broker is %w", errs.ErrClosed)

func (e *Engine) close() error {
	e.lock()
	e.shutDown()
	e.unlock()

	e.background.Wait()
	return e.journal.Close()
}

// shutDown is the part of Close that needs the lock.
func (e *Engine) shutDown() {
	if e.closedOrErr() == nil {
		for r := range e.delivering.receives {
			e.delivering.release(r.leases)
		}
		for _, c := range sortedValues(e.delivering.consumers) {
			c.died = true // Its filter has to hold when the broker is back.
			c.close()
		}
		e.saveLingering()
		e.txs.Unbundle()
		e.now()
		e.meta.Clean = true
		e.saveMeta()
	}
	e.stop(errBrokerClosed)
}

// failed is the journal's report that the store has let it down.
func (e *Engine) failed(error) {
	if e.stopped == nil {
		e.stop(e.closedOrErr())
	}
}

func (e *Engine) stop(reason error) {
	e.stopped = reason
	e.end(reason)
	e.alarms.stop()
	e.sharding.dropPins()
	for _, t := range []*time.Timer{e.linger, e.delivering.reclaiming} {
		if t != nil {
			t.Stop()
		}
	}
	for _, c := range e.delivering.consumers {
		c.wakeAll()
	}
}
