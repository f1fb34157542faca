package engine

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/errs"
)

// A broadcast consumer in another process may outlive its connection, or the engine. Its subscription is then absent:
// it keeps its place, unseen, for a consumer with the same ResumeKey. That consumer may as well have died, so the
// subscription ends after a while, or as soon as it stands in the way of a send.

// An absence lasts for the topic's Retention, within these bounds.
const shortestAbsence, longestAbsence = 10 * time.Minute, 24 * time.Hour

func (s *subscription) absent() bool { return s.def.Broadcast && len(s.members) == 0 }

// beginAbsence begins an absence.
func (s *subscription) beginAbsence() {
	timeout := min(max(s.topic.Config.Retention, shortestAbsence), longestAbsence)
	clock := s.engine.cfg.Clock
	until := clock.Elapsed() + timeout
	s.absenceAlarm.ring = func() {
		if left := until - clock.Elapsed(); left > 0 { // The wall clock has jumped.
			s.engine.alarms.set(&s.absenceAlarm, s.Now().Steady+int64(left))
		} else {
			s.endAbsence()
		}
	}
	s.engine.alarms.set(&s.absenceAlarm, s.Now().Steady+int64(timeout))
}

func (s *subscription) endAbsence() {
	s.engine.logLimited(&s.engine.delivering.absenceLog, slog.LevelInfo, "a broadcast consumer has not come back, and its place is given up", func() []any {
		return []any{"group", s.group.Name, "topic", s.topic.Name}
	})
	s.unsubscribe()
}

// dropAbsent ends the absent subscriptions that keep messages with which the others are done, and reports whether
// there were any.
func (t *topic) dropAbsent() (dropped bool) {
	cursor := t.log.End().Seq
	for _, s := range t.subscriptions {
		if !s.absent() {
			cursor = min(cursor, s.Cursor())
		}
	}
	for _, s := range slices.Clone(t.subscriptions) {
		if s.absent() && (s.Cursor() < cursor || s.Pending() > 0) {
			s.endAbsence()
			dropped = true
		}
	}
	return dropped
}

// resumable returns the subscription that a broadcast consumer has had before, or nil. The topic may be nil too.
func (c *consumer) resumable(t *topic) *subscription {
	if t == nil || c.ResumeKey == "" {
		return nil
	}
	for _, s := range t.subscriptions {
		if s.def.ResumeKey == c.ResumeKey && s.group.Name == c.Group {
			return s
		}
	}
	return nil
}

func placeLost(topic string) error {
	return fmt.Errorf("the broadcast consumer's place in topic %q is %w, so it may have missed messages: it was away too long, "+
		"or the topic was full or deleted; make a new consumer, with a Start if it is to catch up", topic, errs.ErrPlaceLost)
}
