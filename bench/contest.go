package main

import (
	"slices"

	"github.com/pocketmq/mq/bench/internal/report"
	"github.com/pocketmq/mq/bench/internal/system"
)

// contest is one workload with the systems that take part in it.
type contest struct {
	row      report.Row
	jobs     []job // one for each of the row's entries
	needFill bool
	seeds    []string // for each job, the directory that its runs copy, or ""
}

func newContest(opts options, w workload) *contest {
	c := &contest{
		row:      report.Row{Name: w.name, Title: w.title, Metrics: w.metrics(), Baseline: w.baseline, BaselineSystem: w.baselineSystem},
		needFill: w.shape.fill != nil,
	}
	if c.needFill {
		c.row.Title += ", " + report.Number(float64(opts.backlog)) + " messages"
	}
	selected := names(opts.systems, systemName)
	for _, s := range system.All() {
		plan, applies := w.plan(s)
		switch {
		case applies && slices.Contains(selected, s.Name):
			c.enter(opts, s, plan)
		case applies && s.Role == system.Peer:
			c.row.Omitted = append(c.row.Omitted, s.Name)
		}
	}
	return c
}

func (c *contest) enter(opts options, s system.System, plan system.Plan) {
	entry := report.Entry{System: s.Name, Role: s.Role, Durability: plan.Durability}
	j := job{Workload: c.row.Name, System: s.Name, Duration: opts.duration, Window: plan.Window}
	if s.Role == system.Subject {
		j.CPUProfile, j.LockShare = opts.cpuProfile, opts.lockShare
	}
	if c.needFill {
		j.Duration, j.Backlog = opts.drainLimit, opts.backlog
		if plan.MaxBacklog > 0 && plan.MaxBacklog < j.Backlog {
			j.Backlog = plan.MaxBacklog
			entry.Notes = []string{"a backlog of only " + report.Number(float64(j.Backlog))}
		}
	}
	c.row.Entries = append(c.row.Entries, entry)
	c.jobs = append(c.jobs, j)
}
