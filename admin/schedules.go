package admin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pocketmq/mq"
)

var runAction = action{ask: (*request).aboutSchedule, do: (*request).runSchedule, done: "The schedule's message is stored.", form: form{
	Title: "Run this schedule now?", Button: "Run now", Back: link("schedules"),
	Effect: "It sends its message at once. Its next tick stays where it is.",
}}

func (v *request) schedules() (page, error) {
	all, err := v.broker.Schedules(v.ctx)
	// Those that have a problem come first, so that none hides on a later page.
	slices.SortStableFunc(all, func(a, b mq.Schedule) int { return cmp.Compare(min(len(b.Problem), 1), min(len(a.Problem), 1)) })
	return page{template: "schedules", Title: "Schedules", Section: "schedules", Data: pageOfSlice(v, "skip", all)}, err
}

func (v *request) aboutSchedule(f *form) error {
	all, err := v.broker.Schedules(v.ctx)
	name := v.params.Get("schedule")
	i := slices.IndexFunc(all, func(s mq.Schedule) bool { return s.Name == name })
	if i < 0 {
		return cmp.Or(err, fmt.Errorf("schedule %.200q %w", name, mq.ErrNotFound))
	}
	m := &all[i].Config.Message
	f.Subject = append([]setting{{"Schedule", name}, {"When", all[i].Config.Cron}}, describe(m, preview(m.Body))...)
	return nil
}

func (v *request) runSchedule() (outcome, error) {
	sent, err := v.broker.RunSchedule(v.ctx, v.params.Get("schedule"))
	if sent.Duplicate {
		err = fmt.Errorf("%w: nothing was sent, since message %s is unfinished", mq.ErrConflict, sent.ID)
	}
	return outcome{next: link("schedules")}, err
}
