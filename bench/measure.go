package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/report"
)

// runner runs jobs one at a time, and reports its progress.
type runner struct {
	rounds      int
	dir         string
	start       time.Time
	done, total int
}

// measure runs every selected workload on every selected system that it applies to. A run that
// fails is recorded in its entry, and the rest go on.
func measure(ctx context.Context, opts options) ([]report.Row, error) {
	r := &runner{rounds: opts.rounds, dir: opts.dir, start: time.Now()}
	var contests []*contest
	for _, w := range opts.workloads {
		if c := newContest(opts, w); len(c.jobs) > 0 {
			contests = append(contests, c)
			r.total += len(c.jobs) * opts.rounds
		}
	}
	if len(contests) == 0 {
		return nil, errors.New("none of these systems takes part in these workloads")
	}
	if err := withTempDir(r.dir, func(backlogs string) error { return r.hold(ctx, contests, backlogs) }); err != nil {
		return nil, err
	}
	var rows []report.Row
	for _, c := range contests {
		rows = append(rows, c.row)
	}
	return rows, nil
}

// hold runs the contests. Each round passes through all of them, so that a drift in the machine's
// speed falls alike on a feature and on its baseline.
func (r *runner) hold(ctx context.Context, contests []*contest, backlogs string) error {
	for _, c := range contests {
		if err := r.prepare(ctx, c, backlogs); err != nil {
			return err
		}
	}
	for round := range r.rounds {
		for _, c := range contests {
			if err := r.play(ctx, c, round); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare fills, under backlogs, what the contest's runs start from.
func (r *runner) prepare(ctx context.Context, c *contest, backlogs string) error {
	c.seeds = make([]string, len(c.jobs))
	if !c.needFill {
		return nil
	}
	for i, j := range c.jobs {
		c.seeds[i] = filepath.Join(backlogs, j.Workload+"-"+j.System)
		r.progress(j, "filling")
		if err := fill(ctx, j, c.seeds[i]); err != nil {
			r.fail(j, &c.row.Entries[i], fmt.Errorf("fill: %w", err))
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// play runs one round of a contest. Each round starts with a different system, so that a place in
// the order favours none of them.
func (r *runner) play(ctx context.Context, c *contest, round int) error {
	for turn := range c.jobs {
		i := (round + turn) % len(c.jobs)
		j, entry := c.jobs[i], &c.row.Entries[i]
		r.done++
		if entry.Failure != "" {
			continue
		}
		sample, err := r.runOnce(ctx, j, c.seeds[i])
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			r.fail(j, entry, err)
			continue
		}
		entry.Samples = append(entry.Samples, sample)
		metric := c.row.Metrics[0]
		r.progress(j, report.Number(sample.Values[metric])+" "+string(metric))
	}
	return nil
}

// fill builds j's backlog in a new directory.
func fill(ctx context.Context, j job, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	j.Dir, j.Fill, j.CPUProfile = dir, true, ""
	if _, err := j.spawn(ctx); err != nil {
		return err
	}
	return syncFiles(dir)
}

// runOnce runs j in a directory of its own, which starts as a copy of seed if that is set.
func (r *runner) runOnce(ctx context.Context, j job, seed string) (sample load.Sample, err error) {
	err = withTempDir(r.dir, func(dir string) (err error) {
		if seed != "" {
			if err := copyFiles(dir, seed); err != nil {
				return err
			}
		}
		j.Dir = dir
		sample, err = j.spawn(ctx)
		return err
	})
	return sample, err
}

func (r *runner) fail(j job, entry *report.Entry, err error) {
	entry.Failure = err.Error()
	r.progress(j, "failed: "+entry.Failure)
}

func (r *runner) progress(j job, status string) {
	log.Printf("[%3d/%d %5v] %-13s %-10s %s", r.done, r.total, time.Since(r.start).Round(time.Second), j.Workload, j.System, status)
}
