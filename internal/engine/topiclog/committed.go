package topiclog

import "slices"

// Pull consumers commit each queue by itself, so one queue that lags holds their cursor back. A second list of checkpoints
// then records the committed offsets, and when one expires, the messages below them are removed in place.

// minLagBytes is about how much has to be committed beyond the cursor for that.
const minLagBytes = 1 << 20

// commitPass is the pass that removes them. It is not stored.
type commitPass struct {
	goal    checkpoint // of the running pass, or else of the last
	running bool
	from    uint64  // where it goes on, or Never at its start
	done    []int64 // for each queue, the offset below which there is nothing to remove
}

// commitCheckpoint returns how far the subscribers have come, and whether that calls for another pass.
func (l *Log) commitCheckpoint(now int64) (m checkpoint, lags bool) {
	m.seq, m.offsets = l.subscribers.Committed()
	m.at = now
	var committed uint64
	for _, offset := range m.offsets {
		committed += uint64(offset)
	}
	ahead := int64(min(committed, m.seq)) - int64(l.subscribers.Cursor())
	lags = ahead > 0 && ahead*(l.Bytes()/max(l.Count(), 1)) >= minLagBytes
	return m, l.commitPass.running || lags && !m.samePlace(l.commitPass.goal)
}

func (m checkpoint) samePlace(other checkpoint) bool {
	return m.seq == other.seq && slices.Equal(m.offsets, other.offsets)
}

// retainCommitted does a bounded share of the work that these checkpoints call for, and reports whether there was any.
func (l *Log) retainCommitted(retention, now, expired int64) bool {
	if m, lags := l.commitCheckpoint(now); lags && !l.commitPass.running && (len(l.commits) == 0 || !m.samePlace(l.commits[len(l.commits)-1])) {
		l.commits = appendCheckpoint(l.commits, m, retention)
		l.saveBounds()
	}
	if len(l.commits) == 0 || l.commits[0].at > expired {
		return false
	}
	goal := l.commits[0]
	if more := l.removeCommitted(goal, expired); !more && goal.samePlace(l.commitPass.goal) {
		l.commits = l.commits[1:]
		l.saveBounds()
	}
	return true
}

// removeCommitted does a bounded share of a pass, which it starts unless one is running. It reports whether to call it again.
func (l *Log) removeCommitted(goal checkpoint, expired int64) (more bool) {
	t := &l.commitPass
	if !t.running {
		t.goal, t.running, t.from = goal, true, Never
		for len(t.done) < len(goal.offsets) {
			t.done = append(t.done, 0)
		}
	}
	pass := *t
	var reached Tally
	plan := func() removal {
		from := pass.from
		if from == Never {
			from = l.SeekOffsets(pass.nextOffset)
		}
		page, rest := l.Page(max(from, l.start.Seq), pass.goal.seq)
		reached = l.TallyAt(rest)
		page = slices.DeleteFunc(page, func(m Message) bool { return m.Offset >= pass.goal.offset(m.Queue) })
		finished, _ := l.divide(page, expired)
		return l.plan(finished, nil)
	}
	if !l.attempt(plan) {
		return true
	}
	t.from, t.running = reached.Seq, false
	for queue, offset := range t.goal.offsets {
		t.done[queue] = max(t.done[queue], min(offset, reached.Offset(queue)))
		t.running = t.running || t.done[queue] < offset && reached.Seq < t.goal.seq
	}
	return t.running
}

// hasPassed reports whether a pass has come by a message, so that no other will.
func (t *commitPass) hasPassed(m Message) bool {
	return m.Queue < len(t.done) && m.Offset < t.done[m.Queue]
}

// nextOffset returns where a queue has the first message for the pass to remove.
func (t *commitPass) nextOffset(queue int) int64 {
	if queue < len(t.done) && t.done[queue] < t.goal.offset(queue) {
		return t.done[queue]
	}
	return Never
}

func (m checkpoint) offset(queue int) int64 { return (&Tally{Offsets: m.offsets}).Offset(queue) }

// ResetCommitted withdraws these checkpoints, since a subscriber may have gone back.
func (l *Log) ResetCommitted() {
	l.commitPass = commitPass{}
	if len(l.commits) > 0 {
		l.commits = nil
		l.saveBounds()
	}
}
