package engine

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/rules"
)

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

// watchUnattended follows each arrival of messages, and each departure of a consumer.
func (t *topic) watchUnattended() {
	if u := &t.unattended; u.alarm.serial == 0 {
		t.engine.alarms.set(&u.alarm, max(t.engine.now().Steady+unattendedTime, u.notBefore))
	}
}

func (t *topic) checkUnattended() {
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
	if len(t.subscriptions) == 0 && !rules.IsDeadLetterTopic(t.Name) && !rules.IsRetryTopic(t.Name) {
		if !t.log.Loaded(t.Cursor()) {
			e.alarms.set(&u.alarm, now)
		} else if m, ok := t.log.Next(t.Cursor()); ok {
			warn(m.At().Steady, "a topic is growing, and no group subscribes to it", "topic", t.Name, "messages", t.log.Count(), "bytes", t.log.Bytes())
		}
	}
	for _, s := range t.subscriptions {
		if !s.logIfNothingMatches() {
			e.alarms.set(&u.alarm, now)
			return
		}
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

// logIfNothingMatches logs, once in a run, a filter that has matched nothing so far, as one with a typo would.
// It reports false if it lacks data.
func (s *subscription) logIfNothingMatches() (loaded bool) {
	if s.unmatchedLogged || len(s.members) == 0 || s.Counters().Delivered > 0 || s.Pending() > 0 || s.filters.inForce.All() {
		return true
	}
	var unmatched bool
	loaded = s.engine.journal.InMemory(func() {
		m, ok := s.topic.log.Previous(s.Cursor())
		unmatched = ok && s.statusOf(m).Stage == delivery.Unwanted
	})
	if loaded && unmatched {
		s.unmatchedLogged = true
		s.engine.logLimited(&s.engine.unattendedLog, slog.LevelWarn, "a group's filter has matched none of its topic's messages", func() []any {
			return []any{"group", s.group.Name, "topic", s.topic.Name, "filter", fmt.Sprintf("%.80s", s.def.Filter.Expr)}
		})
	}
	return loaded
}

// watchCheckers follows each setting of a transaction's next check.
func (tr *transacting) watchCheckers(nextCheck int64) {
	tr.alarms.set(&tr.checks.overdue, max(nextCheck+unattendedTime, tr.checks.quietUntil))
}

// checkCheckers logs the groups whose transactions have waited long for a checker.
func (tr *transacting) checkCheckers() {
	now := tr.now().Steady
	firsts := tr.txs.FirstToCheck()
	for _, tx := range firsts {
		if now-tx.NextCheck >= unattendedTime && !tx.Branch {
			tr.checks.quietUntil = now + unattendedPause
			tr.logLimited(&tr.unattendedLog, slog.LevelWarn, "a transaction waits, and no producer of its TxGroup has a checker", func() []any {
				return []any{"group", tx.Group, "tx", tx.ID.String()}
			})
		}
	}
	for _, tx := range firsts {
		tr.watchCheckers(tx.NextCheck)
	}
}
