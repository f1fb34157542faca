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

// Twins are messages with the same tag, keys and body. An ack leaves a mark under their fingerprint,
// which holds the ID of the message that was acked.

const (
	// hotTwins is how many messages wait in memory for a twin. The others look again after twinPause.
	hotTwins  = 1024
	twinPause = int64(time.Second)
)

type fingerprint [20]byte

// twinSet is a leased message, and the twins that wait for its outcome.
type twinSet struct {
	print   fingerprint
	id      record.ID
	waiting []Ref
}

type twins struct {
	inFlight map[fingerprint]*twinSet
	twinned  int
	// The last message whose fingerprint was taken, since its body may be large.
	printed uint64 // one more than its sequence number
	print   fingerprint
}

func fingerprintOf(p record.Payload) fingerprint {
	h := sha256.New()
	h.Write(codec.Writer(nil).Bytes(p.Field(record.Tag)).Bytes(p.Field(record.Keys)))
	h.Write(p.Body())
	return fingerprint(h.Sum(nil))
}

func (s *State) fingerprint(m topiclog.Message) fingerprint {
	if s.printed != m.Seq+1 {
		s.printed, s.print = m.Seq+1, fingerprintOf(m.Payload)
	}
	return s.print
}

// screen reports whether a waiting entry may be leased. If not, it is finished or waits for a twin; or, if
// it is not the head of its lane, it is screened again once it is.
func (s *State) screen(e *entry, m topiclog.Message) bool {
	if !m.Payload.Has(record.Keys) {
		return true
	}
	set := &twinSet{print: s.fingerprint(m), id: s.log.ID(m)}
	acked, marked := s.marks.Get(s.id, set.print[:], s.host.Now())
	duplicate, other := marked && !bytes.Equal(acked, set.id[:]), s.inFlight[set.print]
	switch {
	case !duplicate && other == nil:
		s.lead(e, set)
		return true
	case e.before != nil:
	case duplicate:
		s.counters.Deduplicated++
		s.note(e, mqtype.TraceDeduplicated, 0, "")
		s.host.Ended(m.Seq, Status{Standing: Skipped, Reason: "the group has acked a message with the same content"})
		s.finish(e)
	case s.twinned < hotTwins:
		e.phase, other.waiting = twinned, append(other.waiting, e.ref)
		s.twinned++
	default:
		e.deadline = s.after(twinPause)
		s.freeze(e)
	}
	return false
}

func (s *State) lead(e *entry, set *twinSet) {
	if s.inFlight == nil {
		s.inFlight = map[fingerprint]*twinSet{}
	}
	e.twins, s.inFlight[set.print] = set, set
}

// resumeTwins makes a lease that has outlived a restart keep its twins waiting again.
func (s *State) resumeTwins(e *entry) {
	if s.policy.DedupWindow <= 0 {
		return
	}
	if m, ok := s.message(e.ref); ok && m.Payload.Has(record.Keys) {
		s.lead(e, &twinSet{print: fingerprintOf(m.Payload), id: s.log.ID(m)})
	}
}

func (s *State) markTwins(set *twinSet) {
	if window := s.policy.DedupWindow; window > 0 {
		s.marks.Put(s.id, set.print[:], set.id[:], s.host.Now(), int64(window))
		s.host.Marked()
		s.host.MustSave()
	}
}

// releaseTwins follows the end of a lease. The twins are screened again.
func (s *State) releaseTwins(e *entry) {
	set := e.twins
	e.twins = nil
	delete(s.inFlight, set.print)
	s.twinned -= len(set.waiting)
	for _, ref := range set.waiting {
		if twin := s.hot[ref]; twin != nil && twin.phase == twinned {
			s.listOf(twin).push(twin)
		}
	}
}
