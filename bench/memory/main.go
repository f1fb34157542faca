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
	"slices"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/phased"
)

var (
	scale = flag.Float64("scale", 1, "multiplies the number of messages")
	lead  = flag.Duration("lead", 4*time.Minute, "when the timers fall due, at scale 1; filling and reopening must end before")
)

var phases = []string{"filling", "reopened", "working off"}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if !(*scale > 0) {
		log.Fatalf("-scale is %v; it must be positive", *scale)
	}
	var all []phased.Case
	for _, c := range cases {
		all = append(all, phased.Case{Name: c.name, Phases: phases, Run: c.runPhase, Report: c.report})
	}
	phased.Main(all)
}

func (c memoryCase) report(phase string, r phased.Result) {
	fmt.Printf("%-8s %9d × %3d B  %-12s %4.0f MiB  %v\n", c.name, c.count(), c.bodyBytes, phase, r.PeakMiB, r.Took.Round(time.Second))
}

func (c memoryCase) runPhase(ctx context.Context, phase, dir string) (err error) {
	b, err := mq.Open(dir, &mq.Options{Flush: mq.FlushAsync})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	return [...]step{c.fill, c.reopened, c.workOff}[slices.Index(phases, phase)](ctx, b, c)
}
