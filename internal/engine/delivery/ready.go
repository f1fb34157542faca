package delivery

// readyList is the entries that can be leased, oldest first.
type readyList struct {
	first, last *entry
	len         int
}

func (l *readyList) push(e *entry) {
	e.phase, e.prev = ready, l.last
	if l.last != nil {
		l.last.next = e
	} else {
		l.first = e
	}
	l.last = e
	l.len++
}

func (l *readyList) pushFront(e *entry) {
	e.phase, e.next = ready, l.first
	if l.first != nil {
		l.first.prev = e
	} else {
		l.last = e
	}
	l.first = e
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
