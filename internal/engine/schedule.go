package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/timetable"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// scheduling owns the schedules.
//
// A tick's message and the schedule's progress are recorded in one critical section, and so a tick is stored once. A
// schedule names its topic as a producer does, and outlasts it. A change of its definition replaces the schedule in the
// map, so whoever has kept one while the lock was let go looks there first.
type scheduling struct {
	*core
	catalog *catalog
	sending *sending

	schedules      map[string]*schedule
	scheduledBytes int // the size of their messages

	failureLog, missedLog lograte.Limit
}

type schedule struct {
	stored.Schedule
	owner *scheduling
	table *timetable.Table // nil if the definition cannot be used here
	alarm alarm
	// problem is why it has no table, or why the tick that is due has not been stored. The next try follows after pause.
	problem error
	pause   time.Duration
}

func (s *schedule) size() int { return len(s.Head) + len(s.Body) }

func (s *schedule) config() backend.ScheduleConfig {
	return backend.ScheduleConfig{Cron: s.Cron, Zone: s.Zone, Message: backend.Outgoing{Topic: s.Topic, Head: s.Head, Body: s.Body, Queue: backend.AnyQueue}}
}

func (s *schedule) snapshot() backend.Schedule {
	snapshot := backend.Schedule{Name: s.Name, Config: s.config(), Last: s.Last, Sent: s.Sent, Skipped: s.Skipped}
	snapshot.LastID, _ = record.ParseID(s.LastID)
	if s.table != nil && s.Next != timetable.Never {
		snapshot.Next = s.Next
	}
	if s.problem != nil {
		snapshot.Problem = s.problem.Error()
	}
	return snapshot
}

// loadSchedules keeps a schedule that it cannot use, so that it can be seen, and declared again or deleted.
func (sc *scheduling) loadSchedules() {
	sc.journal.ScanPrefix(keys.Schedules, func(key, value []byte) bool {
		s := decodeSchedule(key, value)
		if s.problem != nil && !sc.view {
			sc.log(slog.LevelError, "a schedule sends nothing until it is declared again", "schedule", s.Name, "error", s.problem)
		}
		sc.addSchedule(s)
		return true
	})
}

func decodeSchedule(key, value []byte) *schedule {
	def, err := stored.Decode[stored.Schedule](key, value)
	if err != nil {
		def = stored.Schedule{Name: string(key[len(keys.Schedules):])}
		return &schedule{Schedule: def, problem: fmt.Errorf("its definition is damaged: %w", err)}
	}
	table, err := timetable.Parse(def.Cron, def.Zone)
	if err != nil {
		return &schedule{Schedule: def, problem: err}
	}
	return &schedule{Schedule: def, table: table.From(def.Created)}
}

func (sc *scheduling) addSchedule(s *schedule) {
	s.owner = sc
	s.alarm.ring = s.tickMayUnlock
	sc.schedules[s.Name] = s
	sc.scheduledBytes += s.size()
}

func (sc *scheduling) removeSchedule(s *schedule) {
	sc.alarms.cancel(&s.alarm)
	delete(sc.schedules, s.Name)
	sc.scheduledBytes -= s.size()
}

func (sc *scheduling) findSchedule(name string) (*schedule, error) {
	if s := sc.schedules[name]; s != nil {
		return s, nil
	}
	return nil, cmp.Or(rules.CheckScheduleName(name), fmt.Errorf("schedule %q %w", name, errs.ErrNotFound))
}

func (sc *scheduling) DeclareSchedule(ctx context.Context, name string, cfg backend.ScheduleConfig) (snapshot backend.Schedule, err error) {
	table, checked := timetable.Parse(cfg.Cron, cfg.Zone)
	checked = cmp.Or(checked, rules.CheckSchedule(name, cfg.Message, sc.cfg.MaxBodyBytes))
	err = sc.change(ctx, func() error {
		if checked != nil {
			return checked
		}
		if old := sc.schedules[name]; old == nil || old.MovesTo != nil || !old.is(cfg) {
			if err := sc.checkHeld(name); err != nil {
				return err
			}
			if err := sc.define(name, cfg, table); err != nil {
				return err
			}
		}
		snapshot = sc.schedules[name].snapshot()
		return nil
	})
	return snapshot, err
}

func (s *schedule) is(cfg backend.ScheduleConfig) bool {
	m := &cfg.Message
	return s.table != nil && s.Cron == cfg.Cron && s.Zone == cfg.Zone && s.Topic == m.Topic && bytes.Equal(s.Head, m.Head) && bytes.Equal(s.Body, m.Body)
}

// define creates or changes a schedule. A change keeps its past, and a tick that is due. Since "@every" counts from the
// creation, two programs that declare different lines in turn do not put the next tick off for ever.
func (sc *scheduling) define(name string, cfg backend.ScheduleConfig, table *timetable.Table) error {
	s, old, now := &schedule{}, sc.schedules[name], sc.tickTime()
	count, size := len(sc.schedules)+1, sc.scheduledBytes
	if old != nil {
		s.Schedule = old.Schedule
		count, size = count-1, size-old.size()
	}
	s.Name, s.Cron, s.Zone, s.Created = name, cfg.Cron, cfg.Zone, cmp.Or(s.Created, now)
	s.Topic, s.Head, s.Body = cfg.Message.Topic, bytes.Clone(cfg.Message.Head), bytes.Clone(cfg.Message.Body)
	s.table = table.From(s.Created)
	if err := cmp.Or(sc.checkTopic(s), rules.CheckScheduleTotals(count, size+s.size())); err != nil {
		return err
	}
	s.Begin(s.table, now)
	if old != nil {
		if old.Cron != s.Cron || old.Zone != s.Zone {
			sc.log(slog.LevelInfo, "a schedule has new times", "schedule", name, "cron", s.Cron, "zone", s.Zone, "oldCron", old.Cron, "oldZone", old.Zone)
		}
		sc.removeSchedule(old)
	}
	sc.addSchedule(s)
	stored.Save(sc.journal, s.Schedule)
	sc.arm(s)
	sc.noteChore()
	return nil
}

// checkTopic returns why a schedule's topic cannot take its messages. That it is full or read-only may pass.
func (sc *scheduling) checkTopic(s *schedule) error {
	t := sc.catalog.topics[s.Topic]
	if t == nil {
		if err := sc.catalog.checkUsable(s.Topic); !errors.Is(err, errs.ErrMoved) {
			return err
		}
		return nil // The host has checked it.
	}
	if t.Config.Type == mqtype.Mixed {
		return nil
	}
	return rules.CheckAccepted(t.Name, &mqtype.TopicConfig{Type: t.Config.Type}, &sc.messageAt(s, sc.tickTime())[0], false)
}

func (sc *scheduling) DeleteSchedule(ctx context.Context, name string) error {
	return sc.changeAcross(ctx, func() error {
		s, err := sc.findSchedule(name)
		if err == nil {
			sc.removeSchedule(s)
			sc.journal.Delete(s.Key())
		}
		return err
	})
}

func (sc *scheduling) Schedules(ctx context.Context) (snapshots []backend.Schedule, err error) {
	err = sc.inspect(ctx, func() error {
		snapshots = slices.Grow(snapshots, len(sc.schedules))
		for _, s := range sc.schedules {
			snapshots = append(snapshots, s.snapshot())
		}
		return nil
	})
	slices.SortFunc(snapshots, func(a, b backend.Schedule) int { return cmp.Compare(a.Name, b.Name) })
	return snapshots, err
}

func (sc *scheduling) ScheduleStats(ctx context.Context) ([]backend.ScheduleStats, error) {
	snapshots, err := sc.Schedules(ctx) // They share their messages with the schedules, so none is copied.
	stats := make([]backend.ScheduleStats, len(snapshots))
	for i, s := range snapshots {
		stats[i] = backend.ScheduleStats{
			Name: s.Name, Topic: s.Config.Message.Topic, Next: backend.TimeOf(s.Next), Last: backend.TimeOf(s.Last),
			Sent: s.Sent, Skipped: s.Skipped, Problem: s.Problem,
		}
	}
	return stats, err
}
