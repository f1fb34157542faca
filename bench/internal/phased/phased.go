//go:build unix

// Package phased runs a command whose cases have phases. Each phase has a process of its own, so that it inherits no memory
// from the others, and fails if that process reaches 256 MiB.
package phased

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const limitMiB = 256

var (
	only  = flag.String("case", "", "run only this case")
	phase = flag.String("phase", "", "run one phase of -case in this process (set by the command itself)")
	dir   = flag.String("dir", "", "the broker's directory for -phase")
)

// Case is phases that run one after the other, on one directory.
type Case struct {
	Name   string
	Phases []string
	// Run does one phase, in the process of that.
	Run func(ctx context.Context, phase, dir string) error
	// Report prints what a phase has taken, in the command's own process.
	Report func(phase string, r Result)
}

// Result describes the process of a phase.
type Result struct {
	Output  string
	PeakMiB float64 // of resident memory
	Took    time.Duration
}

// Main runs what the flags choose, and ends the program if that fails. Call flag.Parse first.
func Main(cases []Case) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, cases)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cases []Case) (err error) {
	var names []string
	for _, c := range cases {
		names = append(names, c.Name)
	}
	chosen := slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { return *only != "" && *only != c.Name })
	switch {
	case len(chosen) == 0:
		return fmt.Errorf("there is no case %q; the cases are %s", *only, strings.Join(names, ", "))
	case slices.Contains(chosen[0].Phases, *phase):
		return chosen[0].Run(ctx, *phase, *dir)
	case *phase != "":
		return fmt.Errorf("there is no phase %q", *phase)
	}
	for _, c := range chosen {
		err = errors.Join(err, c.measure(ctx))
	}
	return err
}

func (c Case) measure(ctx context.Context) (failure error) {
	dir, err := os.MkdirTemp("", "pocketmq-"+c.Name)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, phase := range c.Phases {
		r, err := spawn(ctx, "-case", c.Name, "-phase", phase, "-dir", dir)
		if err != nil {
			return errors.Join(failure, fmt.Errorf("%s, %s: %w", c.Name, phase, err))
		}
		c.Report(phase, r)
		if r.PeakMiB >= limitMiB {
			failure = errors.Join(failure, fmt.Errorf("%s, %s: %.0f MiB is not under %d MiB", c.Name, phase, r.PeakMiB, limitMiB))
		}
	}
	return failure
}

// spawn runs the command again, with more arguments.
func spawn(ctx context.Context, args ...string) (Result, error) {
	self, err := os.Executable()
	if err != nil {
		return Result{}, err
	}
	child := exec.CommandContext(ctx, self, slices.Concat(os.Args[1:], args)...)
	child.Stderr = os.Stderr
	began := time.Now()
	out, err := child.Output()
	if err != nil {
		return Result{}, err
	}
	return Result{Output: string(out), PeakMiB: peakMiB(child.ProcessState), Took: time.Since(began)}, nil
}

func peakMiB(p *os.ProcessState) float64 {
	peak := float64(p.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "darwin" { // counts bytes, where the others count KiB
		return peak / (1 << 20)
	}
	return peak / (1 << 10)
}
