package topiclog

import (
	"slices"

	"github.com/pocketmq/mq/internal/keys"
)

// While a reader works through a backlog, the next chunks are fetched on another processor, without the
// lock. That is safe because a confirmed chunk never changes.
const (
	maxPrefetches = 4
	// prefetchPatience is how many prefetches are refused before an unclaimed one makes way. Where many
	// readers take turns, replacing it at once would waste them all.
	prefetchPatience = 32
)

// run is consecutive chunks, as one scan finds them.
type run struct {
	chunks []*chunk
	next   uint64 // the message that the next chunk must hold
	left   int64  // bytes to read ahead
}

func (r *run) visit(key, value []byte) (more bool) {
	c, ok := decodeChunk(keys.Last(key), value)
	if !ok || !c.holds(r.next) {
		return false
	}
	r.chunks, r.next, r.left = append(r.chunks, c), c.end(), r.left-c.cost()
	return r.left > 0
}

type prefetch struct {
	log  *Log
	from uint64
	done <-chan struct{}
	run  // not to be touched before done
}

// load returns the chunk that holds seq, and caches it with the readAhead bytes that follow.
func (l *Log) load(seq uint64, readAhead int64) *chunk {
	r := l.claim(seq)
	if len(r.chunks) == 0 {
		r = run{next: seq, left: readAhead}
		l.journal.Scan(l.prefix.Uint(seq), l.prefix.Uint(l.visible.Seq), r.visit)
	}
	if len(r.chunks) == 0 {
		l.journal.Corrupt(l.prefix.Uint(seq))
		return nil
	}
	for _, c := range r.chunks {
		l.remember(c)
	}
	if readAhead > 0 && r.next < l.visible.Seq && l.inCache(r.next) == nil {
		l.prefetch(r.next, readAhead)
	}
	return r.chunks[0]
}

func (l *Log) prefetch(from uint64, bytes int64) {
	c := l.cache
	if len(c.prefetches) == maxPrefetches {
		if c.refused++; c.refused%prefetchPatience != 0 {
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
	for i, p := range c.prefetches {
		if p.log == l && p.from == seq {
			c.prefetches = slices.Delete(c.prefetches, i, i+1)
			<-p.done
			return p.run
		}
	}
	return run{}
}
