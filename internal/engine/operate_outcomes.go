package engine

import (
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/record"
)

// An outcome says how a message ended in a subscription that had taken it up, if not by its own ack.

// The outcome goes when the message does.
func (s *subscription) Ended(seq uint64, how delivery.Status) {
	if !s.def.Broadcast {
		value := codec.Writer(nil).Uint(uint64(how.Standing)).Uint(s.def.Replay.Count).Int(int64(how.Attempts)).Text(how.Reason)
		s.topic.log.SetFate(seq, s.def.ID, value)
		s.MustSave()
	}
}

func (s *subscription) Originals(seq uint64) (originals []uint64) {
	log := s.topic.log
	redriven, ok := log.Get(seq)
	if !ok || !redriven.Payload.Has(record.OnlyFor) {
		return nil
	}
	for _, m := range log.FindID(log.ID(redriven)) {
		if m.Seq < seq && !m.Payload.Has(record.OnlyFor) {
			originals = append(originals, m.Seq)
		}
	}
	return originals
}

// statusOf is delivery.State.Status, but tells apart the ways in which a message may have been passed.
func (s *subscription) statusOf(m topiclog.Message) delivery.Status {
	status := s.Status(m)
	if status.Standing != delivery.Done {
		return status
	}
	standing, during := s.howPassed(m)
	if value, ok := s.topic.log.Fate(m.Seq, s.def.ID); ok {
		r := codec.Read(value)
		outcome, count := delivery.Standing(r.Uint()), r.Uint()
		current := count >= during.Count && standing != delivery.Skipped // It has not been passed again since.
		if current || outcome == delivery.Done {
			return delivery.Status{Standing: outcome, Attempts: int(r.Int()), Reason: r.Text()}
		}
	}
	if m.Payload.Has(record.OnlyFor) && s.Replays(m) {
		return delivery.Status{Standing: delivery.Unwanted}
	}
	return delivery.Status{Standing: standing}
}

// hasOutcome reports whether a message has ever ended without an ack, as far as that was noted.
func (s *subscription) hasOutcome(m topiclog.Message) bool {
	_, ok := s.topic.log.Fate(m.Seq, s.def.ID)
	return ok
}
