package delivery

import (
	"bytes"
	"crypto/sha256"
	"time"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// Duplicates are messages with the same tag, keys and body. An ack leaves a mark under their fingerprint,
// which holds the ID of the message that was acked.

const (
	// maxDuplicates is how many messages wait in memory for the outcome of another. The others look again after duplicatePause.
	maxDuplicates  = 1024
	duplicatePause = int64(time.Second)
)

type fingerprint [20]byte

// duplicateSet is a leased message, and the duplicates that wait for its outcome.
type duplicateSet struct {
	hash    fingerprint
	id      record.ID
	waiting []Ref
}

type dedup struct {
	inFlight          map[fingerprint]*duplicateSet
	awaitingDuplicate int
	// The last message whose fingerprint was taken, since its body may be large.
	lastHashed uint64 // one more than its sequence number
	hash       fingerprint
}

func fingerprintOf(p record.Payload) fingerprint {
	h := sha256.New()
	h.Write(codec.Writer(nil).Bytes(p.Field(record.Tag)).Bytes(p.Field(record.Keys)))
	h.Write(p.Body())
	return fingerprint(h.Sum(nil))
}

func (s *State) fingerprint(m topiclog.Message) fingerprint {
	if s.lastHashed != m.Seq+1 {
		s.lastHashed, s.hash = m.Seq+1, fingerprintOf(m.Payload)
	}
	return s.hash
}

// checkDuplicates reports whether a waiting entry may be leased. If not, it is finished or waits for a duplicate; or, if
// it is not the head of its lane, it is checked again once it is.
func (s *State) checkDuplicates(e *entry, m topiclog.Message) bool {
	if !m.Payload.Has(record.Keys) {
		return true
	}
	set := &duplicateSet{hash: s.fingerprint(m), id: s.log.ID(m)}
	acked, marked := s.shared.Marks.Get(s.id, set.hash[:], s.now())
	duplicate, other := marked && !bytes.Equal(acked, set.id[:]), s.inFlight[set.hash]
	switch {
	case !duplicate && other == nil:
		s.trackDuplicates(e, set)
		return true
	case e.before() != nil:
	case duplicate:
		s.counters.Deduplicated++
		s.trace(e, mqtype.TraceDeduplicated, 0, "")
		s.SetDisposition(m.Seq, Status{Stage: Skipped, Reason: "the group has acked a message with the same content"})
		s.finish(e)
	case s.awaitingDuplicate < maxDuplicates:
		e.phase = awaitingDuplicate
		other.waiting = append(other.waiting, e.ref)
		s.awaitingDuplicate++
	default:
		e.deadline = s.after(duplicatePause)
		s.deferEntry(e)
	}
	return false
}

func (s *State) trackDuplicates(e *entry, set *duplicateSet) {
	e.dedup = set
	s.inFlight[set.hash] = set
}

// resumeDedup makes a lease that has outlived a restart keep its duplicates waiting again.
func (s *State) resumeDedup(e *entry) {
	if s.policy.DedupWindow <= 0 {
		return
	}
	if m, ok := s.message(e.ref); ok && m.Payload.Has(record.Keys) {
		s.trackDuplicates(e, &duplicateSet{hash: fingerprintOf(m.Payload), id: s.log.ID(m)})
	}
}

// releaseDuplicates follows the end of a lease. The duplicates are checked again.
func (s *State) releaseDuplicates(e *entry) {
	set := e.dedup
	e.dedup = nil
	delete(s.inFlight, set.hash)
	s.awaitingDuplicate -= len(set.waiting)
	for _, ref := range set.waiting {
		if duplicate := s.active[ref]; duplicate != nil && duplicate.phase == awaitingDuplicate {
			s.listOf(duplicate).push(duplicate)
		}
	}
}
