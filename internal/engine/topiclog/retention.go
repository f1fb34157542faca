package topiclog

import (
	"math"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Retention counts from when a message was finished, which is not stored for each message. Instead,
// now and then a checkpoint records how far all cursors have come. Only a straggler, a message that is
// finished after a checkpoint has passed it, gets a time of its own.

// Never is later than any time.
const Never = math.MaxInt64

// checkpointsPerRetention bounds the checkpoints of a log, and so how long a message may outstay its retention.
const checkpointsPerRetention = 64

// checkpoint says that by a steady time, every cursor had reached seq.
type checkpoint struct {
	seq uint64
	at  int64
	// In a checkpoint of commits, seq leaves out the pull consumers, and these are the offsets that they had reached.
	offsets []int64
}

// stragglers is what is known in memory of the stragglers' times.
type stragglers struct {
	oldest int64  // no time is earlier; zero until a pass has looked
	resume uint64 // where the running pass goes on
	next   int64  // oldest, as far as the running pass has seen
	kept   bool   // some may lie before Start
}

// Subscribers tells what a log's subscribers still need. The log has to ask, since it learns which messages are in
// question only as it reads them, inside a probe that may be repeated after the subscribers have moved.
type Subscribers interface {
	// Cursor returns a sequence number that all have reached. It is 0 if there are none.
	Cursor() uint64
	// FirstUnfinished returns a sequence number up to which all are done with the messages from another on.
	FirstUnfinished(from uint64) uint64
	// Needed reports for each message, which are in order, whether any is not done with it.
	Needed(ms []Message) []bool
	// Committed returns the offsets that all pull consumers have committed, or nil if there are none, and the Cursor
	// of the other subscribers.
	Committed() (seq uint64, offsets []int64)
}

// Checkpointed returns the sequence number that the last checkpoint, or else Start, has reached.
func (l *Log) Checkpointed() uint64 {
	if n := len(l.checkpoints); n > 0 {
		return max(l.checkpoints[n-1].seq, l.start.Seq)
	}
	return l.start.Seq
}

// StragglerEnd returns the sequence number below which a message that is finished now is a straggler.
func (l *Log) StragglerEnd() uint64 {
	end := max(l.Checkpointed(), l.commitPass.goal.seq)
	if n := len(l.commits); n > 0 {
		end = max(end, l.commits[n-1].seq)
	}
	return end
}

// FinishedLate records that a subscriber has finished a message below StragglerEnd.
func (l *Log) FinishedLate(seq uint64, now int64) {
	l.journal.Set(keys.In(l.id, keys.Late).Uint(seq), codec.Writer(nil).Int(now))
	s := &l.stragglers
	s.oldest, s.next, s.kept = min(s.oldest, now), min(s.next, now), true
}

// ReviewKept records that a subscriber may no longer need messages that were kept for it. Their
// retention starts again.
func (l *Log) ReviewKept() {
	if l.kept.count > 0 {
		l.review = 1
		l.saveBounds()
	}
}

// reviewStep does a bounded share of the work that ReviewKept leaves, and reports whether there was any.
func (l *Log) reviewStep(now int64) bool {
	if l.review == 0 {
		return false
	}
	var page []Message
	from := l.review - 1
	var rest uint64
	if !l.journal.InMemory(func() { page, rest = l.Page(from, l.start.Seq) }) {
		return true
	}
	for _, m := range page {
		l.FinishedLate(m.Seq, now)
	}
	l.review = 0
	if rest < l.start.Seq {
		l.review = rest + 1
	}
	l.saveBounds()
	return true
}

// RewindCheckpoints withdraws the checkpoints beyond seq, because a cursor has gone back there.
func (l *Log) RewindCheckpoints(seq uint64) {
	if i := slices.IndexFunc(l.checkpoints, func(m checkpoint) bool { return m.seq > seq }); i >= 0 {
		l.checkpoints[i].seq = seq
		l.checkpoints = l.checkpoints[:i+1]
		l.saveBounds()
	}
}

// Retain does a bounded share of the work of removing what was finished longer ago than retention.
// It returns when to call it again, unless the subscribers move.
func (l *Log) Retain(retention, now int64, h *clock.History) (next int64) {
	if more := l.rewriteFormat1(); more {
		return now
	}
	if more := l.reviewStep(now); more {
		return now
	}
	cursor := l.subscribers.Cursor()
	l.RewindCheckpoints(cursor)
	if cursor > l.Checkpointed() {
		l.checkpoints = appendCheckpoint(l.checkpoints, checkpoint{seq: cursor, at: now}, retention)
		l.saveBounds()
	}
	expired := h.Expired(now, retention)
	if more := l.trimToCheckpoint(expired); more {
		return now
	}
	if more := l.retainCommitted(retention, now, expired); more {
		return now
	}
	if more := l.reapExpired(retention, expired); more {
		return now
	}
	next = l.stragglers.oldest
	for _, checkpoints := range [...][]checkpoint{l.checkpoints, l.commits} {
		if len(checkpoints) > 0 {
			next = min(next, checkpoints[0].at)
		}
	}
	if next > Never-retention {
		return Never
	}
	next = h.Expiry(next, next+retention)
	if next <= now { // Expired errs toward keeping.
		return now + int64(time.Second)
	}
	return next
}

// appendCheckpoint replaces the last checkpoint if that is close to the one before.
func appendCheckpoint(checkpoints []checkpoint, m checkpoint, retention int64) []checkpoint {
	if n := len(checkpoints); n > 1 && m.at-checkpoints[n-2].at < retention/checkpointsPerRetention {
		checkpoints = checkpoints[:n-1]
	}
	return append(checkpoints, m)
}

// trimToCheckpoint does a bounded share of trimming up to the first checkpoint, and reports whether that has expired.
func (l *Log) trimToCheckpoint(expired int64) bool {
	if len(l.checkpoints) == 0 || l.checkpoints[0].at > expired {
		return false
	}
	to := l.checkpoints[0].seq
	if to > l.start.Seq {
		if done := l.attempt(func() removal { return l.planTrim(to, expired) }); done {
			l.stragglers.kept = l.kept.count > 0
		}
	}
	if to <= l.start.Seq {
		l.checkpoints = l.checkpoints[1:]
		l.saveBounds()
	}
	return true
}

// stuckPause is the least time between two passes over a straggler that has expired, but cannot go yet.
const stuckPause = time.Second

// reapExpired does a bounded share of a pass over the stragglers, and reports whether more is left.
func (l *Log) reapExpired(retention, expired int64) bool {
	s := &l.stragglers
	if s.resume == 0 && s.oldest > expired {
		return false
	}
	if s.resume == 0 {
		s.next = Never
	}
	resume, done := l.reap(s.resume, Never, expired)
	if !done {
		return true
	}
	s.resume = resume
	if resume == 0 {
		pause := retention/checkpointsPerRetention + 1
		if s.next <= expired { // One has had to stay, and without a Retention the passes would never pause.
			pause = max(pause, int64(stuckPause))
		}
		s.oldest = max(s.next, expired+pause)
	}
	return resume > 0
}

// reap removes some of the stragglers in a range whose time is at or before expired, unless it lacks data. A straggler
// that another subscriber still needs stays, and gets a new time when that one finishes it. Reap returns where to go on,
// or 0 at the end.
func (l *Log) reap(from, to uint64, expired int64) (resume uint64, done bool) {
	var due []uint64
	var oldest int64
	plan := func() removal {
		due, oldest, resume = l.findExpired(from, to, expired)
		var ms []Message
		limit, size, misses := min(l.start.Seq, l.subscribers.Cursor()), 0, l.journal.Misses()
		for i, seq := range due {
			if size >= pageBytes || l.journal.Misses() > misses { // Nobody knows the size of what is missing.
				due, resume = due[:i], seq
				break
			}
			if seq >= max(limit, l.commitPass.goal.seq) {
				break
			}
			if m, ok := l.Get(seq); ok && (seq < limit || l.commitPass.hasPassed(m)) {
				if len(ms) == 0 || ms[len(ms)-1].chunk.first != m.chunk.first {
					size += max(len(m.chunk.data), pageBytes/16)
				}
				ms = append(ms, m)
			}
		}
		finished, _ := l.divide(ms, Never)
		return l.plan(finished, nil)
	}
	if !l.attempt(plan) {
		return 0, false
	}
	passed := max(l.subscribers.Cursor(), l.commitPass.goal.seq)
	for _, seq := range due {
		if passed <= seq && seq < l.start.Seq { // It may be finished ahead of a cursor that has gone back, and get no other time.
			oldest = min(oldest, expired)
			continue
		}
		l.journal.Delete(keys.In(l.id, keys.Late).Uint(seq))
	}
	l.stragglers.next = min(l.stragglers.next, oldest)
	return resume, true
}

// findExpired looks at a page of stragglers. It returns those whose time is at or before expired, and the oldest time of the
// others.
func (l *Log) findExpired(from, to uint64, expired int64) (due []uint64, oldest int64, resume uint64) {
	seen, late := 0, keys.In(l.id, keys.Late)
	oldest = Never
	l.journal.Scan(late.Uint(from), late.Uint(to), func(key, value []byte) bool {
		if seen == 2*pageCount {
			resume = keys.Last(key)
			return false
		}
		seen++
		r := codec.Read(value)
		if at := r.Int(); at > expired {
			oldest = min(oldest, at)
		} else {
			due = append(due, keys.Last(key))
		}
		return true
	})
	return due, oldest, resume
}
