package directory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// Moved reports whether a call has had no effect, and should be routed again.
func Moved(err error) bool {
	return errors.Is(err, errs.ErrMoved) && !errors.Is(err, errs.ErrOutcomeUnknown)
}

// Unreachable reports whether a call has had no effect, for want of its shard.
func Unreachable(err error) bool {
	return errors.Is(err, errs.ErrUnavailable) && !errors.Is(err, errs.ErrMoved) && !errors.Is(err, errs.ErrOutcomeUnknown)
}

// Retry repeats a call for as long as it has Moved, up to RetryFor.
func (d *Directory) Retry(ctx context.Context, call func() error) error {
	var deadline time.Time
	for tries := 0; ; tries++ {
		err := call()
		switch {
		case !Moved(err):
			return err
		case tries == 0:
			deadline = time.Now().Add(d.cfg.RetryFor)
			if d.Known() <= 1 {
				_ = d.Recount(ctx) // or else the next try fails too
			}
		case !time.Now().Before(deadline) || d.life.Err() != nil:
			return err
		case !Sleep(ctx, Backoff(tries)):
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// Backoff returns the pause after so many tries: a few milliseconds at first, and up to a second.
func Backoff(tries int) time.Duration { return min(time.Millisecond<<min(tries, 10), time.Second) }

// Sleep reports whether d has passed before ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Each makes a call for each of the items at once, and returns their errors.
func Each[T any](items []T, call func(i int, item T) error) []error {
	failures := make([]error, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		if i < len(items)-1 {
			all.Go(func() { failures[i] = call(i, item) })
		} else {
			failures[i] = call(i, item)
		}
	}
	all.Wait()
	return failures
}

// OnEach makes a call on each of some shards at once, and returns the first error with its shard.
func OnEach(shards []int, open func(int) backend.Shard, call func(backend.Shard) error) error {
	return cmp.Or(Each(shards, func(_, n int) error { return OnShard(n, call(open(n))) })...)
}

// Reach returns an error unless all of some shards answer.
func Reach(ctx context.Context, shards []int, open func(int) backend.Shard) error {
	return OnEach(shards, open, func(s backend.Shard) error {
		_, err := s.Layout(ctx, backend.Layout{})
		return err
	})
}

// FirstReachable asks one shard after another, until one is within reach. If none is, it waits for the first.
func FirstReachable[T any](ctx context.Context, shards []int, call func(context.Context, int) (T, error)) (T, error) {
	brief := backend.WithPatience(ctx, Brief)
	for i := 0; i < len(shards) && len(shards) > 1; i++ {
		if res, err := call(brief, shards[i]); !Unreachable(err) {
			return res, err
		}
	}
	return call(ctx, shards[0])
}

// OnShard names the shard in the error of a call that has not reached it.
func OnShard(shard int, err error) error {
	if Unreachable(err) || errors.Is(err, errs.ErrOutcomeUnknown) {
		return fmt.Errorf("shard %d: %w", shard, err)
	}
	return err
}
