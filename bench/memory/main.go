//go:build unix

// Command memory checks that a large backlog lives on the disk: it prints the peak resident memory of
// a broker that holds millions of timers, dedup keys or blocked messages, and fails above 256 MiB.
//
// Each phase of each case runs in a process of its own, with the default options but for FlushAsync.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/load"
)

const limitMiB = 256

var (
	scale = flag.Float64("scale", 1, "multiplies the number of messages")
	only  = flag.String("case", "", "run only this case: timers, dedup or blocked")
	lead  = flag.Duration("lead", 4*time.Minute, "when the timers fall due, at scale 1; filling and reopening must end before")
	phase = flag.String("phase", "", "run one phase of -case in this process (set by the command itself)")
	dir   = flag.String("dir", "", "the broker's directory for -phase")
)

var phases = []string{"filling", "reopened", "working off"}

func main() {
	log.SetFlags(0)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	chosen := slices.DeleteFunc(slices.Clone(cases), func(c memoryCase) bool { return *only != "" && *only != c.name })
	switch {
	case len(chosen) == 0:
		return fmt.Errorf("there is no case %q", *only)
	case !(*scale > 0):
		return fmt.Errorf("-scale is %v; it must be positive", *scale)
	case *phase != "":
		return chosen[0].runPhase(ctx)
	}
	for _, c := range chosen {
		err = errors.Join(err, c.measure(ctx))
	}
	return err
}

// measure runs the phases one after the other, on one directory.
func (c memoryCase) measure(ctx context.Context) (failure error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "pocketmq-memory")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, phase := range phases {
		child := exec.CommandContext(ctx, self, slices.Concat(os.Args[1:], []string{"-case", c.name, "-phase", phase, "-dir", dir})...)
		child.Stderr = os.Stderr
		began := time.Now()
		if err := child.Run(); err != nil {
			return errors.Join(failure, fmt.Errorf("%s, %s: %w", c.name, phase, err))
		}
		peak := load.PeakMiB(child.ProcessState)
		fmt.Printf("%-8s %9d × %3d B  %-12s %4.0f MiB  %v\n", c.name, c.count(), c.bodyBytes, phase, peak, time.Since(began).Round(time.Second))
		if peak >= limitMiB {
			failure = errors.Join(failure, fmt.Errorf("%s, %s: %.0f MiB is not under %d MiB", c.name, phase, peak, limitMiB))
		}
	}
	return failure
}

func (c memoryCase) runPhase(ctx context.Context) (err error) {
	i := slices.Index(phases, *phase)
	if i < 0 {
		return fmt.Errorf("there is no phase %q", *phase)
	}
	b, err := mq.Open(*dir, &mq.Options{Flush: mq.FlushAsync})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	return [...]step{c.fill, c.reopened, c.workOff}[i](ctx, b, c)
}
