//go:build linux

// Command stall measures what heavy work on one topic costs the others. During each case a producer sends to another
// topic once a millisecond. It prints the latency of those sends and the peak resident memory, and fails if the 99th
// percentile reaches 5 ms, the worst 50 ms, or the memory twice MemoryBytes.
//
// The broker has the default options but for FlushAsync, which keeps the disk's syncs out of the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pocketmq/mq"
)

const (
	p99Limit, worstLimit = 5 * time.Millisecond, 50 * time.Millisecond
	limitMiB             = 256
)

var (
	scale   = flag.Float64("scale", 1, "multiplies the number of messages and topics")
	only    = flag.String("case", "", "run only the cases whose names contain this")
	profile = flag.String("cpuprofile", "", "write a profile of the last case to this file")
	child   = flag.Int("child", -1, "run the case with this index, in this process")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *child >= 0 {
		if err := cases[*child].measure(context.Background()); err != nil {
			log.Fatal(err)
		}
		return
	}
	if !slices.ContainsFunc(cases, stallCase.chosen) || !(*scale > 0) {
		log.Fatalf("there is no case %q at scale %v", *only, *scale)
	}
	fmt.Println("| Case | Takes | p99 | Worst | Peak MiB |\n|---|--:|--:|--:|--:|")
	var failures error
	for i, c := range cases {
		if !c.chosen() {
			continue
		}
		if err := runChild(i); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", fmt.Sprintf(c.name, c.size()), err))
		}
	}
	if failures != nil {
		log.Fatal(failures)
	}
}

// runChild measures a case in a process of its own, so that it inherits no memory from the others.
func runChild(index int) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, append([]string{"-child", strconv.Itoa(index)}, os.Args[1:]...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func (c stallCase) chosen() bool { return strings.Contains(c.name, *only) }

func withBroker(dir string, use func(*mq.Broker) error) error {
	b, err := mq.Open(dir, &mq.Options{Flush: mq.FlushAsync, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	return errors.Join(use(b), b.Close())
}

func (c stallCase) size() int { return max(int(float64(c.count)**scale), 2) }

// measure reopens the broker between the two parts of a case, so that its caches are empty.
func (c stallCase) measure(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "pocketmq-stall")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	n := c.size()
	if err := withBroker(dir, func(b *mq.Broker) error { return c.prepare(ctx, b, n) }); err != nil {
		return err
	}
	return withBroker(dir, func(b *mq.Broker) error {
		debug.FreeOSMemory()
		if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil { // This resets the peak.
			return err
		}
		if *profile != "" {
			f, err := os.Create(*profile)
			if err != nil {
				return err
			}
			defer f.Close()
			if err := pprof.StartCPUProfile(f); err != nil {
				return err
			}
			defer pprof.StopCPUProfile()
		}
		began, done := time.Now(), make(chan error)
		go func() { done <- c.work(ctx, b, n) }()
		latencies, err := probe(ctx, b, done)
		if err != nil {
			return err
		}
		return c.report(n, time.Since(began), latencies)
	})
}

// probe returns, sorted, how long each send has taken until done has a result.
func probe(ctx context.Context, b *mq.Broker, done <-chan error) (latencies []time.Duration, failure error) {
	p := b.NewProducer(nil)
	for {
		began := time.Now()
		_, err := p.Send(ctx, mq.Message{Topic: "other"})
		latencies = append(latencies, time.Since(began))
		failure = errors.Join(failure, err)
		select {
		case err := <-done:
			slices.Sort(latencies)
			return latencies, errors.Join(failure, err)
		case <-time.After(time.Millisecond):
		}
	}
}

func (c stallCase) report(n int, took time.Duration, latencies []time.Duration) error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	if _, err := fmt.Sscan(peak, &kib); err != nil {
		return err
	}
	p99, worst := latencies[len(latencies)*99/100], latencies[len(latencies)-1]
	fmt.Printf("| %s | %.1f s | %.1f ms | %.0f ms | %d |\n", fmt.Sprintf(c.name, n), took.Seconds(), p99.Seconds()*1000, worst.Seconds()*1000, kib>>10)
	if p99 >= p99Limit || worst >= worstLimit || kib>>10 >= limitMiB {
		return errors.New("it is beyond a limit")
	}
	return nil
}
