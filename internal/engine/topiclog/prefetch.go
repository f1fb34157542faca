package topiclog

import (
	"slices"

	"github.com/pocketmq/mq/internal/format/keys"
)

// While a subscriber works through a backlog, the next chunks are fetched on another processor, without the
// lock. That is safe because a confirmed chunk changes only below sparseEnd.
const (
	maxPrefetches = 4
	// replaceAfter is how many prefetches are refused before an unclaimed one makes way. Where many
	// subscribers take turns, replacing it at once would waste them all.
	replaceAfter = 32
)

// run is consecutive chunks, as one scan finds them.
type run struct {
	chunks []*chunk
	next   uint64 // where the next chunk begins, unless there is a gap
	gaps   uint64 // there may be some below it
	left   int64  // bytes to read ahead
	broken bool
}

func (r *run) visit(key, value []byte) (more bool) {
	c, ok := decodeChunk(keys.Last(key), value)
	r.broken = !ok || c.first > max(r.next, r.gaps)
	if r.broken {
		return false
	}
	c.from = min(c.first, r.next)
	r.chunks = append(r.chunks, c)
	r.next = c.end()
	r.left -= c.cost()
	return r.left > 0
}

type prefetch struct {
	log  *Log
	from uint64
	done <-chan struct{}
	run  // not to be touched before done
}

// load returns the first chunk that ends above seq, and caches it with the readAhead bytes that follow.
func (l *Log) load(seq uint64, readAhead int64) *chunk {
	misses := l.journal.Misses()
	r := l.claim(seq)
	if len(r.chunks) == 0 && l.journal.Misses() == misses {
		r = run{next: seq, gaps: l.denseFrom(), left: readAhead}
		l.journal.ScanValues(l.prefix.Uint(seq), l.prefix.Uint(l.visible.Seq), int(readAhead), r.visit)
	}
	l.readMarkers(r.chunks)
	if l.journal.Misses() > misses {
		return nil
	}
	if len(r.chunks) == 0 {
		if r.broken || l.start.Seq < l.visible.Seq && l.sparseEnd < l.visible.Seq {
			l.journal.Corrupt(l.prefix.Uint(seq))
		}
		return nil
	}
	first := l.remember(r.chunks[0])
	for _, c := range r.chunks[1:] {
		l.remember(c)
	}
	if readAhead > 0 && l.SurelyHolds(r.next) && l.inCache(r.next) == nil {
		l.prefetch(r.next, readAhead)
	}
	return first
}

func (l *Log) prefetch(from uint64, bytes int64) {
	c := l.cache
	if slices.ContainsFunc(c.prefetches, func(p *prefetch) bool { return p.log == l && p.from == from }) {
		return
	}
	if len(c.prefetches) == maxPrefetches {
		c.refused++
		if c.refused%replaceAfter != 0 {
			return
		}
		c.prefetches = slices.Delete(c.prefetches, 0, 1)
	}
	p := &prefetch{log: l, from: from, run: run{next: from, left: bytes}}
	p.done = l.journal.ScanStored(l.prefix.Uint(from), l.prefix.Uint(l.visible.Seq), p.visit)
	c.prefetches = append(c.prefetches, p)
}

// claim returns what has been prefetched from seq on, if anything.
func (l *Log) claim(seq uint64) run {
	c := l.cache
	i := slices.IndexFunc(c.prefetches, func(p *prefetch) bool { return p.log == l && p.from == seq })
	if i < 0 || l.journal.Repeating() || !l.journal.Await(c.prefetches[i].done) {
		return run{}
	}
	p := c.prefetches[i]
	c.prefetches = slices.Delete(c.prefetches, i, i+1)
	if !l.SurelyHolds(seq) {
		return run{}
	}
	return p.run
}
