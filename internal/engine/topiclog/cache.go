package topiclog

import (
	"slices"
	"sort"
)

// Cache keeps the newest and the most recently loaded chunks of all logs within one budget. Consumers
// read in order and mostly once, so the chunk that came first goes first, and goes early if every cursor
// has passed it.
type Cache struct {
	budget, used int64
	arrivals     []arrival
	builders     []*builder
	prefetches   []*prefetch // oldest first
	refused      int
	grown        bool // since Shrink
}

type arrival struct {
	log   *Log
	chunk *chunk
}

// NewCache returns a cache of about the given size.
func NewCache(bytes int64) *Cache { return &Cache{budget: bytes} }

func (c *Cache) builder() *builder {
	n := len(c.builders)
	if n == 0 {
		return new(builder)
	}
	b := c.builders[n-1]
	c.builders = c.builders[:n-1]
	return b
}

func (c *Cache) recycle(b *builder) {
	if len(c.builders) < 64 {
		c.builders = append(c.builders, b)
	}
}

// search returns the index of the first cached chunk that ends above seq.
func (l *Log) search(seq uint64) int {
	return sort.Search(len(l.cached), func(i int) bool { return l.cached[i].end() > seq })
}

// inCache returns the first chunk that ends above seq, if it is cached.
func (l *Log) inCache(seq uint64) *chunk {
	if i := l.search(seq); i < len(l.cached) && l.cached[i].covers(seq) {
		return l.cached[i]
	}
	return nil
}

// remember caches a chunk, unless a copy is there. It returns the one that is.
func (l *Log) remember(c *chunk) *chunk {
	if n := len(l.cached); n == 0 || l.cached[n-1].first < c.first {
		l.cached = append(l.cached, c)
	} else if i := l.search(c.first); l.cached[i].first != c.first {
		l.cached = slices.Insert(l.cached, i, c)
	} else {
		l.cached[i].from = min(l.cached[i].from, c.from)
		return l.cached[i]
	}
	l.cache.add(arrival{l, c})
	return c
}

func (c *Cache) add(a arrival) {
	c.arrivals = append(c.arrivals, a)
	c.used += a.chunk.cost()
	c.grown = true
	if !a.log.journal.Loading() {
		c.Shrink()
	}
}

// Shrink brings the cache within its budget. Call it at the end of each critical section.
func (c *Cache) Shrink() {
	if !c.grown {
		return
	}
	c.grown = false
	for c.used > c.budget/16 && len(c.arrivals) > 1 {
		oldest := c.arrivals[0]
		if c.used <= c.budget && oldest.chunk.end() > oldest.log.subscribers.Cursor() {
			break
		}
		c.arrivals[0] = arrival{}
		c.arrivals = c.arrivals[1:]
		c.used -= oldest.chunk.cost()
		oldest.log.forget(oldest.chunk)
	}
}

func (l *Log) forget(c *chunk) {
	if l.recent == c {
		l.recent = nil
	}
	if l.cached[0] == c {
		l.cached[0] = nil
		l.cached = l.cached[1:]
		return
	}
	i := l.search(c.first)
	l.cached = slices.Delete(l.cached, i, i+1)
}
