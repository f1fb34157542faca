package delivery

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
	e.timedAt, *h = len(*h), append(*h, e)
}

func (h *leaseHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}
