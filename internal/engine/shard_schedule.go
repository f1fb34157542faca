package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
)

// A schedule lies on the shard that stores its message, so that a tick and its progress share a commit. When that changes, the
// schedule stops here, and its host takes it there with its progress.

func errScheduleMoved(name string) error { return fmt.Errorf("schedule %q: %w", name, errs.ErrMoved) }

// checkHeld returns why this shard cannot define a schedule, or nil.
func (sc *scheduling) checkHeld(name string) error {
	s := sc.schedules[name]
	if sc.sharded() && sc.reserved[backend.SchedulePrefix+name] <= 0 || s != nil && s.MovesTo != nil {
		return errScheduleMoved(name)
	}
	return nil
}

func (sc *scheduling) misplaced() (all []backend.MisplacedSchedule) {
	for _, s := range sc.schedules {
		t, head := sc.catalog.topics[s.Topic], rules.ScheduledHead(s.Name, s.Head)
		elsewhere := t == nil && !backend.IsEverywhere(s.Topic) || t != nil && !t.owns(head, backend.AnyQueue)
		if sc.sharded() && s.Head != nil && (elsewhere || s.MovesTo != nil) {
			all = append(all, backend.MisplacedSchedule{Name: s.Name, Topic: s.Topic, Head: head, Due: s.pause > 0 || s.MovesTo != nil})
		}
	}
	return all
}

// retrySchedulesOf has the ticks that wait for a topic try again now.
func (sc *scheduling) retrySchedulesOf(topic string) {
	for _, s := range sc.schedules {
		if s.Topic == topic && s.pause > 0 && sc.catalog.topics[topic] != nil {
			sc.alarms.set(&s.alarm, sc.now().Steady)
		}
	}
}

func (sc *scheduling) StopSchedule(ctx context.Context, name string, to int) (moving backend.MovingSchedule, err error) {
	err = sc.changeAcross(ctx, func() error {
		s, err := sc.findSchedule(name)
		if err != nil {
			return err
		}
		if s.MovesTo == nil && to != backend.NoShard {
			s.MovesTo = &to
			stored.Save(sc.journal, s.Schedule)
		}
		moving = backend.MovingSchedule{Name: name, From: sc.meta.Shard, To: backend.NoShard}
		if s.MovesTo != nil {
			moving.To = *s.MovesTo
			moving.Stored, err = json.Marshal(s.Schedule)
		}
		return err
	})
	return moving, err
}

func (sc *scheduling) AdoptSchedule(ctx context.Context, moving backend.MovingSchedule) error {
	s := decodeSchedule(stored.Schedule{Name: moving.Name}.Key(), moving.Stored)
	s.MovesTo = nil
	return sc.changeAcross(ctx, func() error {
		switch old := sc.schedules[s.Name]; {
		case s.Head == nil:
			return errs.Invalid("schedule %.127q: %v", moving.Name, s.problem)
		case old != nil && old.MovesTo != nil: // It has left here before, and that copy has yet to go.
			return errScheduleMoved(s.Name)
		case old == nil:
			sc.addSchedule(s)
			stored.Save(sc.journal, s.Schedule)
			sc.noteChore()
			if s.table != nil {
				sc.arm(s)
			}
		}
		return nil
	})
}
