//go:build linux

// Command shards measures a cluster that has several: what more nodes carry on simulated disks, and the CPU time and memory
// of real processes. It fails if a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"
)

var (
	only     = flag.String("case", "", "run only this case: disks, idle or memory")
	rounds   = flag.Int("rounds", 3, "runs of each cluster in the case disks")
	duration = flag.Duration("duration", 6*time.Second, "how long a run sends or rests for")
)

var cases = []struct {
	name string
	run  func(context.Context) error
}{{"disks", measureDisks}, {"idle", measureIdle}, {"memory", measureMemory}}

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
	if encoded := os.Getenv(nodeVariable); encoded != "" {
		return serveNode(encoded)
	}
	if *rounds <= 0 || *duration <= 0 {
		return errors.New("-rounds and -duration must be positive")
	}
	found := false
	for _, c := range cases {
		if *only == "" || *only == c.name {
			found = true
			err = errors.Join(err, c.run(ctx))
		}
	}
	if !found {
		return fmt.Errorf("there is no case %q; the cases are disks, idle and memory", *only)
	}
	return err
}
