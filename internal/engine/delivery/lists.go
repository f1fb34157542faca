package delivery

import "slices"

// readyList is the entries that can be leased, oldest first.
type readyList struct {
	first, last *entry
	len         int
}

func (l *readyList) push(e *entry)      { l.insert(e, l.last, nil) }
func (l *readyList) pushFront(e *entry) { l.insert(e, nil, l.first) }

func (l *readyList) insert(e, prev, next *entry) {
	e.phase = ready
	e.prev, e.next = prev, next
	if prev != nil {
		prev.next = e
	} else {
		l.first = e
	}
	if next != nil {
		next.prev = e
	} else {
		l.last = e
	}
	l.len++
}

func (l *readyList) remove(e *entry) {
	if e.prev != nil {
		e.prev.next = e.next
	} else {
		l.first = e.next
	}
	if e.next != nil {
		e.next.prev = e.prev
	} else {
		l.last = e.prev
	}
	e.phase, e.prev, e.next = waiting, nil, nil
	l.len--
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
	e.retry, e.unused = false, true
	s.ready.pushFront(e)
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
	h[i].timedAt, h[j].timedAt = i, j
}

func (h *leaseHeap) Push(x any) {
	e := x.(*entry)
	e.timedAt = len(*h)
	*h = append(*h, e)
}

func (h *leaseHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return e
}
