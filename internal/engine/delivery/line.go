package delivery

import (
	"container/heap"

	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// queued is the due time of a deferred message that waits in a line.
const queued = unclaimed - 1

// maxLined is how many messages wait in lines in memory. Any more are deferred.
const maxLined = 1024

// lineKind tells a class's two lines apart, which take turns.
type lineKind uint8

const (
	fresh lineKind = iota // in order of age
	retry                 // those that have come back from a consumer, in order of their return
)

// line is the messages of a class that have been taken up, and wait only for their turn. The lowest place goes first.
type line struct {
	entries    lineHeap
	queued     int64  // those that are deferred
	queuedFrom uint64 // None of those has a lower place.
}

func (l *line) empty() bool { return len(l.entries) == 0 && l.queued == 0 }

func (e *entry) lineKind() lineKind {
	if e.retry {
		return retry
	}
	return fresh
}

func (e *entry) line() *line { return &e.class.lines[e.lineKind()] }

// lineName is what follows keys.Lines in the keys of a line.
func lineName(term string, kind lineKind) keys.Key {
	return append(keys.Key(nil).Text(term), byte(kind))
}

// parseLineKey reverses lineName, and the place that follows it.
func parseLineKey(key []byte) (term []byte, kind lineKind, place uint64, ok bool) {
	r := codec.Read(key)
	term = r.Bytes()
	if len(r.Rest()) != 9 || !postings.ValidTerm(term) || lineKind(r.Rest()[0]) > retry {
		return nil, 0, 0, false
	}
	return term, lineKind(r.Rest()[0]), keys.Last(key), true
}

func (s *State) lineKey(e *entry) keys.Key { return append(keys.In(s.id, keys.Lines), e.lineKey...) }

// lineUp puts a waiting entry that has a class in its line.
func (s *State) lineUp(e *entry) {
	e.place = uint64(e.ref)
	if e.retry {
		*s.shared.Serial++
		e.place = *s.shared.Serial
	}
	c, l := e.class, e.line()
	s.rotate(c)
	if s.lined < maxLined {
		s.insert(e)
		return
	}
	if l.queued == 0 || e.place < l.queuedFrom {
		l.queuedFrom = e.place
	}
	l.queued++
	s.classChanged(c)
	e.deadline = deadline{due: queued, lineKey: string(lineName(c.term, e.lineKind()).Uint(e.place))}
	s.deferEntry(e)
}

// insert puts an entry at its place in its line, in memory.
func (s *State) insert(e *entry) {
	e.phase = lined
	heap.Push(&e.line().entries, e)
	s.lined++
}

// unready makes an entry that is ready, or in its line, a waiting one.
func (s *State) unready(e *entry) {
	if e.phase == ready {
		s.listOf(e).remove(e)
		return
	}
	e.phase = waiting
	heap.Remove(&e.line().entries, e.heapAt)
	s.lined--
}

// dequeue follows the activation of a message that was deferred in a line.
func (s *State) dequeue(e *entry) {
	key := s.lineKey(e)
	term, kind, place, ok := parseLineKey([]byte(e.lineKey))
	if !ok {
		s.journal.Corrupt(key)
		return
	}
	s.remove(key)
	s.join(e, s.class(term))
	e.deadline, e.retry, e.place = deadline{}, kind == retry, place
	e.line().queued--
	s.classChanged(e.class)
}

// nextInLine removes and returns the first of a line that is not empty. It returns nil if that is not in memory.
func (s *State) nextInLine(c *class, kind lineKind) *entry {
	l := &c.lines[kind]
	if l.queued > 0 && (len(l.entries) == 0 || l.entries[0].place > l.queuedFrom) {
		if loaded := s.loadLine(c, kind); !loaded {
			return nil
		}
	}
	e := l.entries[0]
	s.unready(e)
	return e
}

// loadLine activates the first few deferred messages of a line, and reports whether it has.
func (s *State) loadLine(c *class, kind lineKind) bool {
	l, prefix := &c.lines[kind], keys.In(s.id, keys.Lines).Bytes(lineName(c.term, kind))
	from, want := l.queuedFrom, min(max(maxLined/len(s.byTerm), 1), activateStep)
	var refs []Ref
	var last uint64
	plan := func() {
		refs = nil
		s.journal.Scan(prefix.Uint(from), prefix.End(), func(key, value []byte) bool {
			r := codec.Read(value)
			refs, last = append(refs, Ref(r.Uint())), keys.Last(key)
			return len(refs) < want
		})
		for _, ref := range refs {
			s.previewActivate(ref)
		}
	}
	if !s.journal.InMemory(plan) {
		return false
	}
	for _, ref := range refs {
		if e := s.activate(ref); e != nil && e.class == c {
			s.persist(e)
			s.insert(e)
		}
	}
	l.queuedFrom = last + 1
	if len(l.entries) == 0 {
		s.journal.Corrupt(prefix)
	}
	return len(l.entries) > 0
}

type lineHeap []*entry

func (h lineHeap) Len() int           { return len(h) }
func (h lineHeap) Less(i, j int) bool { return h[i].place < h[j].place }
func (h lineHeap) Swap(i, j int)      { leaseHeap(h).Swap(i, j) }
func (h *lineHeap) Push(x any)        { (*leaseHeap)(h).Push(x) }
func (h *lineHeap) Pop() any          { return (*leaseHeap)(h).Pop() }
