// Command bench measures PocketMQ beside other embedded queues, and beside the bare storage below
// them. README.md gives the method; -help lists the flags, workloads and systems.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/pocketmq/mq/bench/internal/report"
)

func main() {
	log.SetFlags(0)
	var err error
	if encoded, isChild := os.LookupEnv(jobVariable); isChild {
		err = serveJob(encoded)
	} else {
		err = benchmark(os.Args[1:])
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal(err)
	}
}

// benchmark runs the whole comparison. A failed run is an error.
func benchmark(args []string) error {
	opts, err := parseOptions(args)
	if err != nil {
		return err
	}
	if opts.out != "" {
		// Now, so that a bad path does not waste the run.
		if err := os.MkdirAll(opts.out, 0o755); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	rows, err := measure(ctx, opts)
	if err != nil {
		return err
	}

	r := report.New(describeSetting(opts), rows)
	if _, err := os.Stdout.Write(r.Table()); err != nil {
		return err
	}
	if opts.out != "" {
		if err := save(r, opts.out); err != nil {
			return err
		}
	}
	if n := r.Failures(); n > 0 {
		return fmt.Errorf("%d of the runs failed", n)
	}
	return nil
}

func save(r *report.Report, dir string) error {
	data, err := r.JSON()
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.md"), r.Table(), 0o644),
		os.WriteFile(filepath.Join(dir, "results.json"), data, 0o644),
		os.WriteFile(filepath.Join(dir, "results.svg"), r.Chart(), 0o644),
	)
}
