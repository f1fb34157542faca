package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq/bench/internal/system"
)

// options is the command line.
type options struct {
	workloads  []workload
	systems    []system.System
	rounds     int
	duration   time.Duration
	backlog    int64
	drainLimit time.Duration
	dir        string
	out        string
	cpuProfile string
	lockShare  bool
}

func parseOptions(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	workloadList := flags.String("workloads", strings.Join(names(workloads(), workloadName), ","), "comma-separated `names` of the workloads to run")
	systemList := flags.String("systems", strings.Join(names(system.All(), systemName), ","), "comma-separated `names` of the systems to run")
	flags.IntVar(&o.rounds, "rounds", 3, "runs of each workload on each system")
	flags.DurationVar(&o.duration, "duration", 1200*time.Millisecond, "how long a run sends for")
	flags.Int64Var(&o.backlog, "backlog", 1_000_000, "messages that the drain workload starts with")
	flags.DurationVar(&o.drainLimit, "drain-limit", 10*time.Second, "when to stop a drain that has not finished")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "`directory` for temporary data, on the disk to measure")
	flags.StringVar(&o.out, "out", "", "`directory` for results.md, results.json and results.svg")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "`file` for a CPU profile of PocketMQ's last run; needs a single workload")
	flags.BoolVar(&o.lockShare, "lock", false, "profile PocketMQ's runs, which slows them, and report the share of CPU time under its engine's lock")
	err := flags.Parse(args)
	if err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	o.workloads, err = pick(workloads(), workloadName, *workloadList)
	if err != nil {
		return o, fmt.Errorf("-workloads: %w", err)
	}
	o.systems, err = pick(system.All(), systemName, *systemList)
	if err != nil {
		return o, fmt.Errorf("-systems: %w", err)
	}
	return o, o.validate()
}

func (o options) validate() error {
	if o.rounds <= 0 || o.duration <= 0 || o.backlog <= 0 || o.drainLimit <= 0 {
		return errors.New("-rounds, -duration, -backlog and -drain-limit must be positive")
	}
	hasSubject := slices.ContainsFunc(o.systems, func(s system.System) bool { return s.Role == system.Subject })
	if o.cpuProfile != "" && (len(o.workloads) != 1 || !hasSubject) {
		return errors.New("-cpuprofile needs one workload in -workloads, and pocketmq in -systems")
	}
	return nil
}

func workloadName(w workload) string    { return w.name }
func systemName(s system.System) string { return s.Name }

func names[T any](all []T, name func(T) string) []string {
	out := make([]string, len(all))
	for i, item := range all {
		out[i] = name(item)
	}
	return out
}

// pick returns the items named in a comma-separated list, in the order of all. Without an error,
// there is at least one.
func pick[T any](all []T, name func(T) string, list string) ([]T, error) {
	known, wanted := names(all, name), strings.Split(list, ",")
	for _, w := range wanted {
		if !slices.Contains(known, w) {
			return nil, fmt.Errorf("%q is not one of %s", w, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(wanted, name(item)) }), nil
}
