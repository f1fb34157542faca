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
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/phased"
)

var messages = flag.Int("messages", 10_000_000, "the size of the backlog")

func main() {
	log.SetFlags(0)
	flag.Parse()
	var all []phased.Case
	for _, c := range cases {
		all = append(all, phased.Case{Name: c.name, Phases: c.phases(), Run: c.runPhase, Report: c.report})
	}
	phased.Main(all)
}

func (c backlog) report(phase string, r phased.Result) {
	fmt.Printf("%-22s %-9s %4.0f MiB  %s", c.name, phase, r.PeakMiB, r.Output)
}

func (c backlog) runPhase(ctx context.Context, phase, dir string) (err error) {
	began := time.Now()
	b, err := mq.Open(dir, &mq.Options{Flush: mq.FlushAsync, BacklogAlert: -1})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	switch phase {
	case "running":
		return c.fillAndOvertake(ctx, b)
	case "throttled":
		return throttle(ctx, b)
	}
	fmt.Printf("opens in %v; ", time.Since(began).Round(time.Millisecond))
	return c.overtakeAndDrain(ctx, b)
}
