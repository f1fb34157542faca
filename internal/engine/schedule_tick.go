package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// A tick that cannot be stored is tried again after a pause, which doubles between these bounds.
const firstTickPause, longestTickPause = time.Second, time.Minute

// tickTime returns the wall time that schedules go by. Like a DeliverAt, it disregards a distant jump until that has lasted.
func (sc *scheduling) tickTime() int64 { return sc.now().Steady - sc.steady.Lead(sc.now()) }

// arm sets a schedule's alarm for its next tick.
func (sc *scheduling) arm(s *schedule) {
	now := sc.now().Steady
	sc.alarms.set(&s.alarm, now+min(s.Next-sc.tickTime(), never-now))
}

// reviewSchedules has each schedule look at the clock.
func (sc *scheduling) reviewSchedules() {
	for _, s := range sortedValues(sc.schedules) {
		if s.table != nil && !sc.view {
			sc.alarms.set(&s.alarm, sc.now().Steady)
		}
	}
}

// tickMayUnlock is a schedule's alarm. It sends one message for all the ticks that have come.
func (s *schedule) tickMayUnlock() {
	sc, next := s.owner, s.Next
	tick, due := s.Due(s.table, sc.tickTime())
	if due {
		sent, err := sc.sendScheduledMayUnlock(context.Background(), s, tick, admission{background: true})
		if errors.Is(err, errRedefined) || sc.closedOrErr() != nil {
			return
		} else if err != nil {
			sc.retryTick(s, err)
			return
		}
		sc.pass(s, tick, sent)
	}
	s.problem, s.pause = nil, 0
	if s.Next != next {
		stored.Save(sc.journal, s.Schedule)
	}
	sc.arm(s)
}

func (sc *scheduling) pass(s *schedule, tick int64, sent backend.Sent) {
	if tick > s.Next {
		sc.logLimited(&sc.missedLog, slog.LevelInfo, "a schedule has missed ticks, and makes up for them with one", func() []any {
			return []any{"schedule", s.Name, "first", time.Unix(0, s.Next).UTC(), "last", time.Unix(0, tick).UTC()}
		})
	}
	s.Pass(s.table, tick)
	if sent.Duplicate {
		s.Skipped++
		return
	}
	s.Sent++
	s.LastID = sent.ID.String()
}

func (sc *scheduling) retryTick(s *schedule, cause error) {
	first := s.pause == 0
	s.pause = min(max(2*s.pause, firstTickPause), longestTickPause)
	sc.alarms.set(&s.alarm, sc.now().Steady+int64(s.pause))
	if errors.Is(cause, errs.ErrMoved) {
		sc.noteChore()
		if sc.cfg.RequireTopics && sc.catalog.topics[s.Topic] == nil && s.MovesTo == nil {
			cause = rules.Undeclared(s.Topic)
		} else if first { // The host moves it, or creates its topic, at once.
			return
		}
	}
	s.problem = cause
	sc.logLimited(&sc.failureLog, slog.LevelError, "a schedule cannot store its message, and keeps trying", func() []any {
		return []any{"schedule", s.Name, "error", cause}
	})
}

// messageAt returns a batch with a schedule's message for a tick. It counts as delayed only in a topic that takes no other.
func (sc *scheduling) messageAt(s *schedule, tick int64) []backend.Outgoing {
	m := s.config().Message
	m.Head = rules.ScheduledHead(s.Name, m.Head)
	if t := sc.catalog.topics[m.Topic]; t != nil && t.Config.Type == mqtype.Delay {
		m.DeliverAt = tick
	} else {
		m.Head = m.Head.WithNumber(record.DeliverAt, tick)
	}
	return []backend.Outgoing{m}
}

var errRedefined = errors.New("the schedule has been changed or deleted")

// sendScheduledMayUnlock stores a schedule's message, unless it has to wait for room. It keeps the lock after storing it.
func (sc *scheduling) sendScheduledMayUnlock(ctx context.Context, s *schedule, at int64, a admission) (backend.Sent, error) {
	a.noWait = true
	messages := sc.messageAt(s, at)
	err := sc.sending.admitMayUnlock(ctx, messages, a)
	switch {
	case sc.schedules[s.Name] != s:
		return backend.Sent{}, errRedefined
	case s.MovesTo != nil:
		return backend.Sent{}, errScheduleMoved(s.Name)
	case errors.Is(err, errs.ErrWouldWait):
		return backend.Sent{}, fmt.Errorf("topic %q is %w: it has reached its MaxBytes", s.Topic, errs.ErrFull)
	case err != nil:
		return backend.Sent{}, err
	}
	var results [1]backend.Sent
	sc.sending.accept(messages, results[:])
	return results[0], nil
}

func (sc *scheduling) RunSchedule(ctx context.Context, name string) (sent backend.Sent, err error) {
	err = sc.change(ctx, func() error {
		for {
			s, err := sc.findSchedule(name)
			if err != nil {
				return err
			} else if s.Head == nil {
				return fmt.Errorf("%w: schedule %q: %w", errs.ErrConflict, name, s.problem)
			}
			sent, err = sc.sendScheduledMayUnlock(ctx, s, sc.tickTime(), admission{})
			if !errors.Is(err, errRedefined) {
				return err
			}
		}
	})
	return sent, err
}
