package engine

import (
	"log/slog"
	"maps"
	"slices"
	"time"
)

// A pull consumer that has been idle for idleTime is evicted: its queues go to the others until it polls again. That
// needs another that is not idle, so that a slow consumer is never kept from committing for nobody's sake.

const idleTime = 5 * time.Minute

// liveness is what shows that a pull consumer is at work.
type liveness struct {
	polls    int   // that are under way
	activeAt int64 // when it joined, or last polled or moved an offset
	evicted  bool
	// lateCommit is what it had been given, by queue, when it was evicted. It may commit that until it polls again, or
	// a batch that takes longer than idleTime would be repeated for ever.
	lateCommit map[int]int64
}

// idleFrom returns when the consumer counts as idle, if it does nothing more.
func (l *liveness) idleFrom() int64 {
	if l.polls > 0 {
		return never
	}
	return l.activeAt + int64(idleTime)
}

func (m *member) beginPoll() {
	m.resume()
	m.polls++
}

func (m *member) endPoll() {
	m.polls--
	m.noteActivity()
}

// resume gives an evicted member its share of the queues again.
func (m *member) resume() {
	s := m.subscription
	wasIdle := m.evicted || m.idleFrom() <= s.Now().Steady
	m.evicted, m.lateCommit = false, nil
	m.noteActivity()
	if wasIdle {
		s.rebalance()
	}
}

func (m *member) noteActivity() {
	s := m.subscription
	m.activeAt = s.Now().Steady
	if len(s.members) > 1 {
		s.engine.alarms.set(&s.idleAlarm, m.idleFrom())
	}
}

// evictIdle returns the members that are to have queues, and sets the alarm for the next that may become idle.
func (s *subscription) evictIdle() (owners []*member) {
	now := s.Now().Steady
	active := func(m *member) bool { return !m.evicted && m.idleFrom() > now }
	if slices.ContainsFunc(s.members, active) {
		for _, m := range s.members {
			if !m.evicted && !active(m) {
				m.evict()
			}
		}
	}
	for _, m := range s.members {
		if !m.evicted {
			owners = append(owners, m)
		}
		if active(m) && len(s.members) > 1 {
			s.engine.alarms.set(&s.idleAlarm, m.idleFrom())
		}
	}
	return owners
}

func (m *member) evict() {
	s := m.subscription
	m.evicted = true
	if m.hasUncommitted() {
		m.lateCommit = maps.Clone(m.returned)
	}
	s.engine.logLimited(&s.evictionLog, slog.LevelWarn, "a pull consumer has stopped polling, and loses its queues until it polls again", func() []any {
		return []any{"group", s.group.Name, "topic", s.topic.Name, "consumer", m.consumer.Name}
	})
}
