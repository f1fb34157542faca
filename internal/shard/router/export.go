package router

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/storage"
)

const (
	// pinTries is how often an export tries to freeze all shards at once.
	pinTries = 5
	// pinRenewal is well within the time for which a shard keeps a snapshot.
	pinRenewal = 15 * time.Second
)

// Export yields one shard after another, with keys.NextShard between them. Their snapshots agree with one another.
func (r *Router) Export(ctx context.Context) iter.Seq2[storage.Op, error] {
	return func(yield func(storage.Op, error) bool) {
		var err error
		if r.dir.Known() <= 1 { // Its news may be late, and a backup must not lack a shard.
			err = r.dir.Recount(ctx)
		}
		if err == nil && r.dir.Known() == 1 {
			r.dir.Shard(0).Export(ctx)(yield)
			return
		}
		var token string
		var all []int
		for tries := 1; err == nil; tries++ {
			token = rand.Text()
			all, err = r.pinAll(ctx, token)
			if err == nil {
				r.exportPins(ctx, all, token, yield)
				return
			} else if errors.Is(err, errFrozenTooLong) && tries < pinTries && ctx.Err() == nil {
				err = nil
			}
		}
		yield(storage.Op{}, err)
	}
}

var errFrozenTooLong = errors.New("the shards could not all be frozen at once")

// pinAll freezes nothing unless all shards answer.
func (r *Router) pinAll(ctx context.Context, token string) ([]int, error) {
	if err := r.dir.Recount(ctx); err != nil {
		return nil, err
	}
	all, _ := r.dir.All(ctx) // That is known by now.
	if err := directory.Reach(ctx, all, r.dir.Shard); err != nil {
		return nil, err
	} else if !r.beginFreeze() {
		return nil, errClosed
	}
	defer r.freezing.Done()
	// Nothing cuts the rest short, since a shard stays frozen until it is pinned.
	brief, cancel := context.WithTimeout(backend.WithPatience(context.WithoutCancel(ctx), directory.Brief), backend.FreezeTime)
	defer cancel()
	err := directory.OnEach(all, r.dir.Shard, func(s backend.Shard) error { return s.Freeze(brief, token) })
	if errors.Is(err, errs.ErrInvalid) {
		return nil, err
	}
	err = cmp.Or(err, r.dir.Recount(brief), directory.OnEach(all, r.dir.Shard, func(s backend.Shard) error { return s.Pin(brief, token) }))
	if err != nil || r.dir.Known() > len(all) {
		r.unpin(all, token)
		return nil, fmt.Errorf("%w: %w", errFrozenTooLong, cmp.Or(err, errs.ErrUnavailable))
	}
	return all, nil
}

// beginFreeze reports false if the router is closing. Otherwise Close waits for the caller's Done.
func (r *Router) beginFreeze() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closing {
		r.freezing.Add(1)
	}
	return !r.closing
}

// unpin lets go of snapshots that will not be read, by beginning their exports. One that is missed lapses.
func (r *Router) unpin(shards []int, token string) {
	ctx, cancel := context.WithTimeout(backend.WithPatience(r.life, directory.Brief), backend.FreezeTime)
	defer cancel()
	directory.Each(shards, func(_, n int) error {
		r.dir.Shard(n).ExportPin(ctx, token)(func(storage.Op, error) bool { return false })
		return nil
	})
}

func (r *Router) exportPins(ctx context.Context, all []int, token string, yield func(storage.Op, error) bool) {
	var current atomic.Int64
	defer func() { r.unpin(all[current.Load()+1:], token) }()
	var renewing sync.WaitGroup
	defer renewing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	renewing.Go(func() {
		for directory.Sleep(ctx, pinRenewal) {
			directory.Each(all[current.Load()+1:], func(_, n int) error { return r.dir.Shard(n).Pin(ctx, token) }) // A failure shows in its export.
		}
	})
	for _, n := range all {
		if n > 0 && !yield(storage.Op{Kind: storage.OpSet, Key: keys.NextShard}, nil) {
			return
		}
		current.Store(int64(n))
		for op, err := range r.dir.Shard(n).ExportPin(ctx, token) {
			if !yield(op, directory.OnShard(n, err)) || err != nil {
				return
			}
		}
	}
}
