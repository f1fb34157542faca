package router

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// A list that goes over several shards has a place in each, which is more than its caller can carry. So the router keeps those,
// and hands out a number.

// maxCursors is how many places a router keeps at least.
const maxCursors = 1024

// place is how far a list has come on one shard.
type place struct {
	shard int
	after uint64
	// A browse has the bookmark of a page, and the last record of that which it has returned, if any.
	page backend.Bookmark
	last *recordKey
}

// cursors is guarded by the router's lock.
type cursors struct{ newer, older map[uint64][]place }

// saveCursor returns a number that is never zero.
func (r *Router) saveCursor(places []place) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &r.cursors
	if c.newer == nil || len(c.newer) == maxCursors {
		c.newer, c.older = map[uint64][]place{}, c.newer
	}
	id := rand.Uint64() | cursorBit
	c.newer[id] = places
	return id
}

// cursorBit tells a router's cursor from a shard's.
const cursorBit = 1 << 63

// loadCursor returns the start on each of the shards for zero.
func (r *Router) loadCursor(id uint64, shards []int) (places []place, err error) {
	if id&cursorBit == 0 { // A list that has begun on one shard goes on there.
		for _, n := range shards {
			places = append(places, place{shard: n})
		}
		places[0].after = id
		return places, nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, saved := range []map[uint64][]place{r.cursors.newer, r.cursors.older} {
		if places, ok := saved[id]; ok {
			return slices.Clone(places), nil
		}
	}
	return nil, fmt.Errorf("%w: the list has been left for too long, or was begun at another node; begin it again", errs.ErrConflict)
}

// listing is a list whose items each say where to go on behind them.
type listing[T any] struct {
	page   func(s backend.Shard, after uint64) ([]T, error)
	cursor func(*T) *uint64
	// time, if set, merges the shards' items. Otherwise one shard follows another.
	time func(*T) int64
}

// listPage returns the next page, or none at the end. Only the cursor of its last item is of use.
func listPage[T any](r *Router, shards []int, after uint64, l listing[T]) (merged []T, err error) {
	if len(shards) == 1 {
		return l.page(r.dir.Shard(shards[0]), after)
	}
	places, err := r.loadCursor(after, shards)
	if err != nil {
		return nil, err
	}
	pages := make([][]T, len(places))
	failures := directory.Each(places, func(i int, p place) (err error) {
		pages[i], err = l.page(r.dir.Shard(p.shard), p.after)
		return directory.OnShard(p.shard, err)
	})
	if err := firstRefusal(failures); err != nil {
		return nil, err
	}
	timeOf := func(item *T) int64 {
		if l.time == nil {
			return 0
		}
		return l.time(item)
	}
	for next := earliest(pages, timeOf); next >= 0; next = earliest(pages, timeOf) {
		merged = append(merged, pages[next][0])
		places[next].after = *l.cursor(&pages[next][0])
		pages[next] = pages[next][1:]
		if len(pages[next]) == 0 { // Its next page may come before what the others have.
			*l.cursor(&merged[len(merged)-1]) = r.saveCursor(places)
			break
		}
	}
	return merged, nil
}

// firstRefusal returns the first error, but a shard's lack of what was asked for only if all lack it.
func firstRefusal(failures []error) error {
	others := slices.DeleteFunc(slices.Clone(failures), func(err error) bool { return errors.Is(err, errs.ErrNotFound) })
	if len(others) == 0 && len(failures) > 0 {
		return failures[0]
	}
	return cmp.Or(others...)
}

// earliest returns the list whose first item has the lowest time, or -1 if all are empty.
func earliest[T any](lists [][]T, timeOf func(*T) int64) int {
	first := -1
	for i, list := range lists {
		if len(list) > 0 && (first < 0 || timeOf(&list[0]) < timeOf(&lists[first][0])) {
			first = i
		}
	}
	return first
}
