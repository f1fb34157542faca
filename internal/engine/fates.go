package engine

import (
	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/delivery"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/internal/record"
	"github.com/pocketmq/mq/internal/topiclog"
)

// A fate says how a message ended in a subscription that had taken it up, if not by its own ack.

// Ended implements delivery.Host. The fate goes when the message does.
func (s *subscription) Ended(seq uint64, how delivery.Status) {
	if !s.def.Broadcast {
		value := codec.Writer(nil).Uint(uint64(how.Standing)).Uint(s.def.Replay.Count).Int(int64(how.Attempts)).Text(how.Reason)
		s.engine.journal.Set(s.fateKey(seq), value)
		s.MustSave()
	}
}

// CopyAcked implements delivery.Host. The message itself may outlast its copy, if another group needs it.
func (s *subscription) CopyAcked(seq uint64) {
	log := s.topic.log
	redriven, ok := log.Get(seq)
	if !ok || !redriven.Payload.Has(record.OnlyFor) {
		return
	}
	for _, m := range log.FindID(log.ID(redriven)) {
		if m.Seq < seq && !m.Payload.Has(record.OnlyFor) {
			s.Ended(m.Seq, delivery.Status{Standing: delivery.Done})
		}
	}
}

func (s *subscription) fateKey(seq uint64) keys.Key {
	return keys.In(s.topic.ID, keys.Fates).Two(seq, uint64(s.def.ID))
}

// statusOf is delivery.State.Status, but tells apart the ways in which a message may have been passed.
func (s *subscription) statusOf(m topiclog.Message) delivery.Status {
	status := s.Status(m)
	if status.Standing != delivery.Done {
		return status
	}
	standing, during := s.howPassed(m)
	if value, ok := s.engine.journal.Get(s.fateKey(m.Seq)); ok {
		r := codec.Read(value)
		fate, count := delivery.Standing(r.Uint()), r.Uint()
		current := count >= during.Count && standing != delivery.Skipped // It has not been passed again since.
		if current || fate == delivery.Done {
			return delivery.Status{Standing: fate, Attempts: int(r.Int()), Reason: r.Text()}
		}
	}
	if m.Payload.Has(record.OnlyFor) && s.Replays(m) {
		return delivery.Status{Standing: delivery.Unwanted}
	}
	return delivery.Status{Standing: standing}
}

// hasFate reports whether a message has ever ended without an ack, as far as that was noted.
func (s *subscription) hasFate(m topiclog.Message) bool {
	_, ok := s.engine.journal.Get(s.fateKey(m.Seq))
	return ok
}
