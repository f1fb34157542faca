//go:build unix

// Command overtake checks that a message with a higher priority, or of a small tenant, gets past a backlog of ten million. For
// each case it prints how soon that message starts, how many go before it, and the peak resident memory.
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
	messages = flag.Int("messages", 10_000_000, "the size of the backlog")
	only     = flag.String("case", "", "run only this case")
	phase    = flag.String("phase", "", "run one phase of -case in this process (set by the command itself)")
	dir      = flag.String("dir", "", "the broker's directory for -phase")
)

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
	chosen := slices.DeleteFunc(slices.Clone(cases), func(c backlog) bool { return *only != "" && *only != c.name })
	switch {
	case len(chosen) == 0:
		return fmt.Errorf("there is no case %q", *only)
	case *phase != "":
		return chosen[0].runPhase(ctx)
	}
	for _, c := range chosen {
		err = errors.Join(err, c.measure(ctx))
	}
	return err
}

// measure runs the phases one after the other, on one directory.
func (c backlog) measure(ctx context.Context) (failure error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "pocketmq-overtake")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, phase := range c.phases() {
		child := exec.CommandContext(ctx, self, slices.Concat(os.Args[1:], []string{"-case", c.name, "-phase", phase, "-dir", dir})...)
		child.Stderr = os.Stderr
		out, err := child.Output()
		if err != nil {
			return errors.Join(failure, fmt.Errorf("%s, %s: %w", c.name, phase, err))
		}
		peak := load.PeakMiB(child.ProcessState)
		fmt.Printf("%-22s %-9s %4.0f MiB  %s", c.name, phase, peak, out)
		if peak >= limitMiB {
			failure = errors.Join(failure, fmt.Errorf("%s, %s: %.0f MiB is not under %d MiB", c.name, phase, peak, limitMiB))
		}
	}
	return failure
}

func (c backlog) runPhase(ctx context.Context) (err error) {
	began := time.Now()
	b, err := mq.Open(*dir, &mq.Options{Flush: mq.FlushAsync, BacklogAlert: -1})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	switch *phase {
	case "running":
		return c.fillAndOvertake(ctx, b)
	case "throttled":
		return throttle(ctx, b)
	}
	fmt.Printf("opens in %v; ", time.Since(began).Round(time.Millisecond))
	return c.overtakeAndDrain(ctx, b)
}
