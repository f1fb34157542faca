package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/system"
)

// jobVariable is the environment variable that hands a child process its job, as JSON.
const jobVariable = "POCKETMQ_BENCH_JOB"

// job is one run of one workload on one system. Each gets a process to itself, so that none
// inherits another's heap, goroutines or caches.
type job struct {
	Workload, System string
	Fill             bool // build the workload's backlog instead of measuring
	Dir              string
	Duration         time.Duration
	Window           int64
	Backlog          int64
	CPUProfile       string
	LockShare        bool
}

// outcome is what a child process prints.
type outcome struct {
	Sample  load.Sample
	Failure string
}

// timeout is far more than a working system needs for the job.
func (j job) timeout() time.Duration {
	return time.Minute + j.Duration + time.Duration(j.Backlog)*100*time.Microsecond
}

// spawn runs the job in a new process of this program.
func (j job) spawn(ctx context.Context) (load.Sample, error) {
	self, err := os.Executable()
	if err != nil {
		return load.Sample{}, err
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return load.Sample{}, err
	}
	// The child gives up by itself, with a better explanation, unless it is stuck.
	ctx, cancel := context.WithTimeout(ctx, j.timeout()+10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	cmd.Stderr = os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		return load.Sample{}, errors.Join(err, ctx.Err())
	}
	var o outcome
	if err := json.Unmarshal(printed, &o); err != nil {
		return load.Sample{}, fmt.Errorf("read the run's outcome: %w", err)
	}
	if o.Failure != "" {
		return load.Sample{}, errors.New(o.Failure)
	}
	return o.Sample, nil
}

// serveJob is the child's side of spawn.
func serveJob(encoded string) error {
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		return fmt.Errorf("%s: %w", jobVariable, err)
	}
	var o outcome
	var err error
	if j.CPUProfile != "" || j.LockShare {
		o.Sample, err = j.runProfiled()
	} else {
		o.Sample, err = j.run()
	}
	if err != nil {
		o = outcome{Failure: err.Error()}
	}
	return json.NewEncoder(os.Stdout).Encode(o)
}

// run does the job in this process.
func (j job) run() (load.Sample, error) {
	ws, errWorkload := pick(workloads(), workloadName, j.Workload)
	ss, errSystem := pick(system.All(), systemName, j.System)
	if err := errors.Join(errWorkload, errSystem); err != nil {
		return load.Sample{}, err
	}
	w, s := ws[0], ss[0]
	drive := w.shape.run
	if j.Fill {
		drive = w.shape.fill
	} else if s.Role == system.Limit {
		drive = w.shape.limit
	}
	// Systems get a context that can be cancelled, and pay for it, as they would in a real program.
	ctx, cancel := context.WithTimeout(context.Background(), j.timeout())
	defer cancel()
	return drive(ctx, load.Params{
		Open: s.Open, Dir: j.Dir,
		Config: w.config, Producers: w.producers, BodyBytes: w.bodyBytes, PerSecond: w.perSecond,
		Duration: j.Duration, Window: j.Window, Backlog: j.Backlog,
	})
}
