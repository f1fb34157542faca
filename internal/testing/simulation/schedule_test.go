package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/pocketmq/mq"
)

// The schedule sends to a topic that nothing else uses.
const scheduleName, tickTopic = "cron", "ticks"

// cron is the schedule, and all that it has ever stored.
type cron struct {
	period        time.Duration // zero while there is none
	created, next instant
	ticks         []instant
}

// advance stores each tick up to a time.
func (c *cron) advance(to instant) {
	for ; c.period != 0 && c.next <= to; c.next += c.period {
		c.ticks = append(c.ticks, c.next)
	}
}

func (s *sim) changeSchedule() {
	if s.oneIn(6) {
		err := s.broker.DeleteSchedule(s.ctx, scheduleName)
		s.confirmIf(err == nil)
		s.logf("delete the schedule: %v", err)
		s.expect(func(m *model) {
			must((err == nil) == (m.cron.period != 0), "the delete returned %v", err)
			m.cron = cron{ticks: m.cron.ticks}
		})
		return
	}
	period := pick(s, 20*time.Minute, time.Hour, time.Hour)
	_, err := s.broker.DeclareTopic(s.ctx, tickTopic, nil)
	s.check(err)
	_, err = s.broker.DeclareSchedule(s.ctx, scheduleName, mq.ScheduleConfig{Cron: "@every " + period.String(), Message: mq.Message{Topic: tickTopic}})
	s.check(err)
	s.reached(confirmed)
	s.logf("tick every %v", period)
	s.expect(func(m *model) {
		c := &m.cron
		if c.period == 0 {
			c.created = m.now
		}
		c.period, c.next = period, m.now+period-(m.now-c.created)%period
	})
}

func (s *sim) storedTicks() (ticks []instant) {
	for r, err := range s.broker.Browse(s.ctx, tickTopic, nil) {
		if errors.Is(err, mq.ErrNotFound) {
			return nil
		}
		s.check(err)
		ticks = append(ticks, r.DeliverAt.Sub(origin))
	}
	return ticks
}

// recoverSchedule lets one message stand for the ticks that were missed. A crash may have left the first few of them.
func (s *sim) recoverSchedule(afterCrash bool) {
	stored, missed := s.storedTicks(), false
	s.expect(func(m *model) {
		c, known := &m.cron, len(m.cron.ticks)
		c.advance(s.now())
		if len(c.ticks) == known {
			return
		}
		missed = true
		kept := known
		if afterCrash {
			kept = min(max(len(stored)-1, known), len(c.ticks)-1)
		}
		c.ticks = slices.Delete(c.ticks, kept, len(c.ticks)-1)
	})
	if missed { // No later crash may go back beyond the state in which the broker has opened, so that message is synced.
		time.Sleep(2 * flushInterval)
	}
}

func (s *sim) auditSchedule() {
	schedules, err := s.broker.Schedules(s.ctx)
	s.check(err)
	stored := s.storedTicks()
	s.expect(func(m *model) {
		c := &m.cron
		must(slices.Equal(stored, c.ticks), "the ticks are %v, not %v", stored, c.ticks)
		must((len(schedules) == 1) == (c.period != 0), "the schedules are %+v", schedules)
		for _, shown := range schedules {
			same := shown.Config.Cron == "@every "+c.period.String() && shown.Next.Equal(s.wallAt(c.next))
			must(same, "the schedule is %+v, not %+v", shown, c)
		}
	})
}
