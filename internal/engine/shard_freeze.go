package engine

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

// A backup freezes all shards before it takes the snapshot of any. Between its freeze and its snapshot, a shard changes nothing
// that concerns another. So for all such changes the snapshots show one moment, as a crash of the whole cluster would have left it.

const (
	pinTime    = time.Minute // of real time
	maxBackups = 16
)

// pin is a snapshot that waits for its export.
type pin struct {
	storage.Store
	expiry *time.Timer
}

// awaitThaw lets go of the lock while the shard is frozen.
func (e *core) awaitThaw(ctx context.Context) (err error) {
	for err == nil && len(e.freezes) > 0 {
		err = e.awaitSignal(ctx, &e.thawed)
	}
	return err
}

// changeAcross is change for an op that concerns other shards, and does not let go of the lock before it changes anything.
func (e *core) changeAcross(ctx context.Context, op func() error) error {
	return e.change(ctx, func() error {
		if err := e.awaitThaw(ctx); err != nil {
			return err
		}
		return op()
	})
}

// afterLocked calls f with the lock, after a real time.
func (e *core) afterLocked(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		e.lock()
		defer e.unlock()
		f()
	})
}

func (sh *sharding) Freeze(ctx context.Context, token string) error {
	return sh.read(ctx, func() error {
		switch {
		case sh.view:
			return errs.Invalid("one node's copies of several shards do not agree with one another; read them from the leaders")
		case len(sh.freezes)+len(sh.pins) >= maxBackups:
			return fmt.Errorf("%w: %d backups are under way", errs.ErrUnavailable, maxBackups)
		case sh.freezes[token] == nil:
			sh.freezes[token] = sh.afterLocked(backend.FreezeTime, func() { sh.thaw(token) })
		}
		return nil
	})
}

// thaw reports whether the freeze has lasted.
func (sh *sharding) thaw(token string) bool {
	timer, frozen := sh.freezes[token]
	if frozen {
		timer.Stop()
		delete(sh.freezes, token)
		sh.thawed.raise()
	}
	return frozen
}

var errLapsed = fmt.Errorf("%w: a shard has had a new leader, or has waited too long, since the backup began", errs.ErrUnavailable)

func (sh *sharding) Pin(ctx context.Context, token string) error {
	return sh.read(ctx, func() error {
		if p := sh.pins[token]; p != nil {
			p.expiry.Reset(pinTime)
			return nil
		}
		source, ok := sh.store.(storage.Snapshotter)
		if !ok || sh.freezes[token] == nil {
			return errLapsed
		}
		sh.saveLingering()
		if err := sh.await(ctx, sh.journal.Confirm()); err != nil {
			return err
		}
		if !sh.thaw(token) {
			return errLapsed
		}
		snapshot, err := source.Snapshot() // No other commit can begin under the lock.
		if err == nil {
			sh.pins[token] = &pin{snapshot, sh.afterLocked(pinTime, func() { sh.dropPin(token) })}
		}
		return err
	})
}

// takePin returns a snapshot for the caller to close, or nil.
func (sh *sharding) takePin(token string) storage.Store {
	p := sh.pins[token]
	if p == nil {
		return nil
	}
	p.expiry.Stop()
	delete(sh.pins, token)
	return p.Store
}

func (sh *sharding) dropPin(token string) {
	if snapshot := sh.takePin(token); snapshot != nil {
		_ = snapshot.Close() // It has nothing to store.
	}
}

func (sh *sharding) dropPins() {
	for token := range sh.pins {
		sh.dropPin(token)
	}
	for token := range sh.freezes {
		sh.thaw(token)
	}
}

func (sh *sharding) ExportPin(ctx context.Context, token string) iter.Seq2[storage.Op, error] {
	return func(yield func(storage.Op, error) bool) {
		var snapshot storage.Store
		err := sh.read(ctx, func() error {
			snapshot = sh.takePin(token)
			return nil
		})
		if snapshot == nil {
			yield(storage.Op{}, cmp.Or(err, errLapsed))
			return
		}
		defer snapshot.Close()
		sh.export(ctx, snapshot, yield)
	}
}
