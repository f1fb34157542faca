package engine

import (
	"log/slog"

	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/topiclog"
)

// These lines leave out the text of a handler's error, which may quote a body. Status has it.

// logLimits keeps one kind of a subscription's trouble from crowding out another.
type logLimits struct{ dead, failing, expired, filter lograte.Limit }

func (t *topic) nameOf(m topiclog.Message) string { return m.Payload.Name(t.log.ID(m)) }

func (s *subscription) logDeadLetter(m topiclog.Message, attempts int) {
	s.engine.logLimited(&s.logs.dead, slog.LevelError, "a message has become a dead letter", func() []any {
		return []any{"group", s.group.Name, "topic", s.topic.Name, "id", s.topic.nameOf(m), "attempts", attempts}
	})
}

func (s *subscription) logFailure(f delivery.Failure) {
	if f.Expired {
		s.logMessage(&s.logs.expired, "a lease has timed out before its message was settled", f.Seq, "attempt", f.Attempt)
	}
	if f.KeepsFailing {
		s.logMessage(&s.logs.failing, "a consumer group is failing most of its attempts", f.Seq, "attempt", f.Attempt)
	}
}

// logMessage is logLimited for a warning with the ID of the message at seq, which it may first have to load.
func (s *subscription) logMessage(limit *lograte.Limit, text string, seq uint64, more ...any) {
	e, t := s.engine, s.topic
	omitted, ok := limit.Allow(e.cfg.Clock.Elapsed())
	if !ok || e.stopped != nil {
		return
	}
	args := append([]any{"group", s.group.Name, "topic", t.Name}, more...)
	write := func() {
		if m, ok := t.log.Get(seq); ok {
			args = append(args, "id", t.nameOf(m))
		}
		if omitted > 0 {
			args = append(args, "omitted", omitted)
		}
		e.log(slog.LevelWarn, text, args...)
	}
	if t.log.Cached(seq) {
		write()
		return
	}
	e.logging.Add(1)
	e.background.Go(func() {
		defer e.logging.Add(-1)
		e.lock()
		defer e.unlock()
		if e.closedOrErr() == nil && e.loadMayUnlock(e.life, func() { t.log.Get(seq) }) == nil {
			write()
		}
	})
}

func (t *topic) logDropped(ms []topiclog.Message, limit string) {
	t.engine.logLimited(&t.dropLog, slog.LevelWarn, "messages were dropped before they were consumed", func() []any {
		return []any{"topic", t.Name, "limit", limit, "messages", len(ms), "id", t.nameOf(ms[0]), "total", t.log.Dropped()}
	})
}
