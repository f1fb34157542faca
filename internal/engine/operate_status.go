package engine

import (
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
)

// statusOf is delivery.State.Status, but tells apart the ways in which a message may have been passed.
func (s *subscription) statusOf(m topiclog.Message) delivery.Status {
	if isTombstone(m) {
		if how, _, ok := s.Disposition(m.Seq); ok {
			return how
		}
		return delivery.Status{Stage: delivery.Cancelled} // The subscription has come since.
	}
	status := s.Status(m)
	if status.Stage != delivery.Done {
		return status
	}
	stage, during := s.howPassed(m)
	if how, resets, ok := s.Disposition(m.Seq); ok {
		current := resets >= during.Count && stage != delivery.Skipped // It has not been passed again since.
		if current || how.Stage == delivery.Done {
			how.HasResult = how.HasResult && (current || stage != delivery.Done) // or else a later ack has had none
			return how
		}
	}
	if m.Payload.Has(record.OnlyFor) && s.Replays(m) {
		return delivery.Status{Stage: delivery.Unwanted}
	}
	return delivery.Status{Stage: stage}
}

// hasDisposition reports whether a message has ever ended without an ack, as far as that was noted.
func (s *subscription) hasDisposition(m topiclog.Message) bool {
	_, _, ok := s.Disposition(m.Seq)
	return ok
}
