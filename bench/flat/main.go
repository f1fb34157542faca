//go:build linux

// Command flat checks that PocketMQ's cost stays flat as its work grows: with the backlog, over time, and
// when it is idle. It prints each figure beside its limit. As in the main benchmark, a lost message is
// an error, and a figure beyond its limit is not.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq"
)

const topic, group, bodyBytes = "orders", "billing", 256

var (
	caseList = flag.String("cases", "backlog,idle,soak", "comma-separated `names` of the cases to run")
	small    = flag.Int("backlog", 1_000_000, "the smaller backlog, and the number of idle timers; the larger has ten times as many")
	soakTime = flag.Duration("soak", 10*time.Minute, "how long the steady load lasts")
	job      = flag.String("job", "", "run one job in this process (set by the command itself)")
)

var cases = map[string]func(context.Context) error{"backlog": compareBacklogs, "idle": idle, "soak": soak}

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

func run(ctx context.Context) error {
	if *job != "" {
		return serve(ctx, *job)
	}
	names := strings.Split(*caseList, ",")
	if i := slices.IndexFunc(names, func(name string) bool { return cases[name] == nil }); i >= 0 {
		return fmt.Errorf("-cases: %q is not one of backlog, idle and soak", names[i])
	} else if *small < 1000 || *soakTime < time.Second {
		return errors.New("-backlog must be at least 1000, and -soak at least 1s")
	}
	for _, name := range names {
		if err := cases[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// task is work for a fresh process.
type task struct {
	Kind, Dir string
	Count     int
}

// result is what that process has measured. Each kind of task sets its own fields.
type result struct {
	Rate, PeakMiB, CPUShare float64
	Open                    time.Duration
	Tenths                  []tenth
}

var tasks = map[string]func(context.Context, *mq.Broker, task) (result, error){
	"fill": fill, "drain": drain, "timers": fillTimers, "rest": rest, "soak": steadyLoad,
}

func (t task) spawn(ctx context.Context) (r result, err error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	encoded, err := json.Marshal(t)
	if err != nil {
		return r, err
	}
	child := exec.CommandContext(ctx, self, append(slices.Clone(os.Args[1:]), "-job", string(encoded))...)
	child.Stderr = os.Stderr
	printed, err := child.Output()
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(printed, &r)
	return r, err
}

func serve(ctx context.Context, encoded string) error {
	var t task
	if err := json.Unmarshal([]byte(encoded), &t); err != nil || tasks[t.Kind] == nil {
		return fmt.Errorf("-job %q is not one of this command's", encoded)
	}
	began := time.Now()
	b, err := mq.Open(t.Dir, &mq.Options{Flush: mq.FlushAsync, BacklogAlert: -1})
	if err != nil {
		return err
	}
	open := time.Since(began)
	r, err := tasks[t.Kind](ctx, b, t)
	r.Open, r.PeakMiB = open, peakMiB()
	err = errors.Join(err, b.Close())
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

// inTempDir runs tasks one after the other, on one new directory.
func inTempDir(ctx context.Context, count int, kinds ...string) (results []result, err error) {
	dir, err := os.MkdirTemp("", "pocketmq-flat")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for _, kind := range kinds {
		r, err := task{kind, dir, count}.spawn(ctx)
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, nil
}

func printFigure(what string, within bool, format string, args ...any) {
	word := map[bool]string{true: "within", false: "BEYOND"}[within]
	fmt.Printf("%s %-52s %s\n", word, what, fmt.Sprintf(format, args...))
}
