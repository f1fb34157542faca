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

// inCache returns the cached chunk that holds seq, or nil.
func (l *Log) inCache(seq uint64) *chunk {
	if i := l.search(seq); i < len(l.cached) && l.cached[i].holds(seq) {
		return l.cached[i]
	}
	return nil
}

func (l *Log) remember(c *chunk) {
	if n := len(l.cached); n == 0 || l.cached[n-1].first < c.first {
		l.cached = append(l.cached, c)
	} else if i := l.search(c.first); l.cached[i].first != c.first {
		l.cached = slices.Insert(l.cached, i, c)
	} else {
		return
	}
	l.cache.add(arrival{l, c})
}

func (c *Cache) add(a arrival) {
	c.arrivals = append(c.arrivals, a)
	for c.used += a.chunk.cost(); c.used > c.budget/16 && len(c.arrivals) > 1; {
		oldest := c.arrivals[0]
		if c.used <= c.budget && oldest.chunk.end() > oldest.log.readers.Cursor() {
			break
		}
		c.arrivals[0], c.arrivals = arrival{}, c.arrivals[1:]
		c.used -= oldest.chunk.cost()
		oldest.log.forget(oldest.chunk)
	}
}

func (l *Log) forget(c *chunk) {
	if l.recent == c {
		l.recent = nil
	}
	if l.cached[0] == c {
		l.cached[0], l.cached = nil, l.cached[1:]
		return
	}
	i := l.search(c.first)
	l.cached = slices.Delete(l.cached, i, i+1)
}
