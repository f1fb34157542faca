package delivery

import "slices"

// An entry may be in two lists at once: its lane, and a readyList. It has a pair of links for each.
type (
	chain int
	links struct{ prev, next *entry }
	list  struct {
		first, last *entry
		len         int
	}
)

const inLane, inReadyList chain = 0, 1

func (l *list) insert(c chain, e, prev, next *entry) {
	l.link(c, prev, e)
	l.link(c, e, next)
	l.len++
}

func (l *list) unlink(c chain, e *entry) {
	l.link(c, e.links[c].prev, e.links[c].next)
	e.links[c] = links{}
	l.len--
}

// link makes two entries neighbours. Nil stands for an end of the list.
func (l *list) link(c chain, prev, next *entry) {
	if prev != nil {
		prev.links[c].next = next
	} else {
		l.first = next
	}
	if next != nil {
		next.links[c].prev = prev
	} else {
		l.last = prev
	}
}

// before and after return an entry's neighbours in its lane.
func (e *entry) before() *entry { return e.links[inLane].prev }
func (e *entry) after() *entry  { return e.links[inLane].next }

// readyList is the entries that can be leased, oldest first.
type readyList struct{ list }

func (l *readyList) push(e *entry) {
	e.phase = ready
	l.insert(inReadyList, e, l.last, nil)
}

func (l *readyList) remove(e *entry) {
	e.phase = waiting
	l.unlink(inReadyList, e)
}

// listOf returns the list in which an entry waits when it is ready.
func (s *State) listOf(e *entry) *readyList {
	if e.retry {
		return &s.retries
	}
	return &s.ready
}

// putBack makes a waiting entry the next to go out.
func (s *State) putBack(e *entry) {
	switch {
	case e.before() != nil:
		return
	case e.class != nil:
		s.undoTurn(e)
		return
	}
	e.phase, e.retry, e.unused = ready, false, true
	s.ready.insert(inReadyList, e, nil, s.ready.first)
}

// leaseHeap orders timed leases by their end. Among equals a lane's head comes first, so that it is
// the one that spends an attempt.
type leaseHeap []*entry

func (h leaseHeap) Len() int { return len(h) }

func (h leaseHeap) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].ref < h[j].ref
}

func (h leaseHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapAt, h[j].heapAt = i, j
}

func (h *leaseHeap) Push(x any) {
	e := x.(*entry)
	e.heapAt = len(*h)
	*h = append(*h, e)
}

func (h *leaseHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return e
}
