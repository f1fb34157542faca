package engine

import (
	"log/slog"
	"time"

	"github.com/pocketmq/mq/internal/delivery"
	"github.com/pocketmq/mq/internal/lograte"
	"github.com/pocketmq/mq/internal/topiclog"
)

// These lines leave out the text of a handler's error, which may quote a body. Status has it.

// troubleLog keeps one kind of a subscription's trouble from crowding out another.
type troubleLog struct{ dead, failing, expired lograte.Limit }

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

const (
	// unattendedTime is how long messages may wait with nobody to read them before that is logged. It outlasts a deploy.
	unattendedTime = int64(5 * time.Minute)
	// unattendedPause is the time between two such lines, while the topic grows.
	unattendedPause = int64(time.Hour)
)

// unattended watches a topic for messages that nobody reads.
type unattended struct {
	alarm     alarm
	notBefore int64
}

// watchReaders follows each arrival of messages, and each departure of a consumer.
func (t *topic) watchReaders() {
	if u := &t.unattended; u.alarm.serial == 0 {
		t.engine.alarms.set(&u.alarm, max(t.engine.now().Steady+unattendedTime, u.notBefore))
	}
}

func (t *topic) checkReaders() {
	e, u := t.engine, &t.unattended
	now := e.now().Steady
	// warn logs once messages have been alone for long enough.
	warn := func(since int64, text string, args ...any) {
		if now-since < unattendedTime {
			e.alarms.set(&u.alarm, since+unattendedTime)
			return
		}
		u.notBefore = now + unattendedPause
		e.logLimited(&e.unattendedLog, slog.LevelWarn, text, func() []any { return args })
	}
	if len(t.subscriptions) == 0 && !isDeadLetterTopic(t.Name) && !isRetryTopic(t.Name) {
		if m, ok := t.log.Next(t.Cursor()); ok {
			warn(m.At().Steady, "a topic is growing, and no group subscribes to it", "topic", t.Name, "messages", t.log.Count(), "bytes", t.log.Bytes())
		}
	}
	for _, s := range t.subscriptions {
		if len(s.members) > 0 || s.def.Paused || s.def.Broadcast || s.Pending() == 0 && s.Cursor() == t.log.End().Seq {
			continue
		}
		switch b, done := s.count(); {
		case !done:
			e.alarms.set(&u.alarm, now)
			return
		case b.Ready+b.Retrying > 0:
			warn(max(b.Oldest, s.leftAt), "a consumer group has a backlog, and no consumer", "group", s.group.Name, "topic", t.Name, "messages", b.Ready+b.Retrying)
		}
	}
}
