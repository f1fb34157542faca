package delivery

import (
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// SetDisposition stores how a message has ended that was taken up and not acked. An ack needs no such record. The
// disposition lies with the message in the log, and goes when that does.
func (s *State) SetDisposition(seq uint64, how Status) { s.SetEnding(seq, how, "") }

// SetEnding is SetDisposition with the result of an ack, which may be empty.
func (s *State) SetEnding(seq uint64, how Status, result string) {
	if s.resets == nil {
		return
	}
	s.ended(seq, how, result)
	s.storeEnding(seq, how, result)
}

// correctRecord notes whether a message is wanted as it is taken up, where the owner's record of the filters says otherwise.
func (s *State) correctRecord(seq uint64, wanted bool) {
	how := Status{Stage: Unwanted}
	if wanted {
		how.Stage = Done // Any other ending takes its place.
	}
	if s.resets != nil {
		s.storeEnding(seq, how, "")
	}
}

func (s *State) storeEnding(seq uint64, how Status, result string) {
	value := codec.Writer(nil).Uint(uint64(how.Stage)).Uint(*s.resets).Int(int64(how.Attempts)).Text(how.Reason)
	s.log.SetDisposition(seq, s.id, value, []byte(result))
	s.MustSave()
}

// Disposition returns how a message has last ended without an ack, if it has, and what Env.Resets was then.
func (s *State) Disposition(seq uint64) (how Status, resets uint64, ok bool) {
	value, ok := s.log.Disposition(seq, s.id)
	r := codec.Read(value)
	how.Stage, resets, how.Attempts, how.Reason = Stage(r.Uint()), r.Uint(), int(r.Int()), r.Text()
	how.HasResult = len(r.Rest()) > 0
	return how, resets, ok
}

// originals returns the messages of which the one at seq is a copy from a redrive, if it is one.
func (s *State) originals(seq uint64) []topiclog.Message {
	redriven, ok := s.log.Get(seq)
	if !ok || !redriven.Payload.Has(record.OnlyFor) {
		return nil
	}
	return slices.DeleteFunc(s.log.FindID(s.log.ID(redriven)), func(m topiclog.Message) bool {
		return m.Seq >= seq || m.Payload.Has(record.OnlyFor)
	})
}

// Trace adds an event to the history of the message at seq, if the topic is traced. It fills in the time and the group.
func (s *State) Trace(seq uint64, event mqtype.TraceEvent) {
	if s.policy.Trace {
		event.At, event.ConsumerGroup = time.Unix(0, s.host.Now().Wall()), s.policy.GroupName
		*s.shared.Serial++
		s.log.AddEvent(seq, *s.shared.Serial, record.EncodeEvent(event))
	}
}

// trace is Trace for an event that has to be stored with the progress that it is about.
func (s *State) trace(e *entry, kind mqtype.TraceKind, attempt int, reason string) {
	if s.policy.Trace {
		s.Trace(e.ref.Seq(), mqtype.TraceEvent{Kind: kind, Attempt: attempt, Reason: reason})
		s.MustSave()
	}
}
