package engine

import (
	"log/slog"

	"github.com/pocketmq/mq/internal/delivery"
	"github.com/pocketmq/mq/internal/lograte"
	"github.com/pocketmq/mq/internal/topiclog"
)

// These lines leave out the text of a handler's error, which may quote a body. Status has it.

// troubleLog keeps one kind of a subscription's trouble from crowding out another.
type troubleLog struct{ dead, failing, expired, filter lograte.Limit }

func (t *topic) nameOf(m topiclog.Message) string { return m.Payload.Name(t.log.ID(m)) }

func (s *subscription) logDeadLetter(m topiclog.Message, attempts int) {
	s.engine.logLimited(&s.trouble.dead, slog.LevelError, "a message has become a dead letter", func() []any {
		return []any{"group", s.group.Name, "topic", s.topic.Name, "id", s.topic.nameOf(m), "attempts", attempts}
	})
}

// AttemptFailed implements delivery.Host.
func (s *subscription) AttemptFailed(ref delivery.Ref, attempt int, expired bool) {
	describe := func() []any {
		args := []any{"group", s.group.Name, "topic", s.topic.Name, "attempt", attempt}
		if m, ok := s.topic.log.Get(ref.Seq()); ok {
			args = append(args, "id", s.topic.nameOf(m))
		}
		return args
	}
	if expired {
		s.engine.logLimited(&s.trouble.expired, slog.LevelWarn, "a lease has timed out before its message was settled", describe)
	}
	if s.KeepsFailing() {
		s.engine.logLimited(&s.trouble.failing, slog.LevelWarn, "a consumer group is failing most of its attempts", describe)
	}
}

func (t *topic) logDropped(ms []topiclog.Message, limit string) {
	t.engine.logLimited(&t.dropLog, slog.LevelWarn, "messages were dropped before they were consumed", func() []any {
		return []any{"topic", t.Name, "limit", limit, "messages", len(ms), "id", t.nameOf(ms[0]), "total", t.log.Dropped()}
	})
}
