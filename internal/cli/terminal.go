package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/pocketmq/mq/internal/operator/show"
)

func (a *app) canAsk() bool { return a.StdinIsTerminal && a.StderrIsTerminal }

// confirm asks before something destructive. What names it, such as "delete topic orders".
func (a *app) confirm(ctx context.Context, format string, args ...any) error {
	what := fmt.Sprintf(format, args...)
	if a.yes {
		return nil
	} else if !a.canAsk() {
		return fail(exitUnconfirmed, "this would %s; there is no terminal to ask on, so confirm with --yes", what)
	}
	fmt.Fprintf(a.Stderr, "This will %s.\nGo ahead? [y/N] ", show.Text(what))
	stdin := interruptible(ctx, a.Stdin)
	defer stdin.Close()
	answer, err := bufio.NewReader(stdin).ReadString('\n')
	if err != nil {
		fmt.Fprintln(a.Stderr)
	} else if word := strings.ToLower(strings.TrimSpace(answer)); word == "y" || word == "yes" {
		return nil
	}
	return fail(exitUnconfirmed, "not confirmed; nothing was changed")
}

// interruptible returns a reader that fails once ctx ends, even while r blocks.
func interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}

const (
	// unknownTotal is the total of work that cannot be measured beforehand.
	unknownTotal = -1
	// redrawEvery is the time between two pictures of progress. Work that takes less shows none.
	redrawEvery = 250 * time.Millisecond
)

// progress shows how far long work has come, and leaves no trace.
type progress struct {
	done atomic.Int64
	stop func() // It clears the line, and may be repeated.
}

func (p *progress) add(n int) { p.done.Add(int64(n)) }

// progress draws until it is stopped, if somebody is watching and total is not zero.
func (a *app) progress(what string, total int64) *progress {
	p := &progress{stop: func() {}}
	if !a.StderrIsTerminal || total == 0 {
		return p
	}
	var drawing sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	p.stop = func() {
		cancel()
		drawing.Wait()
	}
	drawing.Go(func() {
		bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(a.Stderr), progressbar.OptionSetDescription(what),
			progressbar.OptionSetWidth(20), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
		for sleep(ctx, redrawEvery) {
			done := p.done.Load()
			if total != unknownTotal {
				done = min(done, total-1) // the total may be an estimate
			}
			if done > 0 {
				bar.Describe(what + " " + show.Number(p.done.Load()))
			}
			_ = bar.Set64(done)
		}
		_ = bar.Clear()
	})
	return p
}

// sleep reports whether d has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// busy shows that work is going on.
func (a *app) busy(what string, work func() error) error {
	defer a.progress(what, unknownTotal).stop()
	return work()
}

// logger writes to standard error. Its handler quotes control characters.
func (a *app) logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(a.Stderr, &slog.HandlerOptions{Level: level}))
}

// note tells the user something beside the result.
func (a *app) note(format string, args ...any) { _ = show.Line(a.Stderr, format, args...) }

// shellWords returns names as the last arguments of a command that can be pasted into a shell.
func shellWords(names ...string) string {
	var words []string
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "-") }) {
		words = append(words, "--")
	}
	for _, name := range names {
		if strings.Contains(name, "|") { // a name has nothing else that a shell would act on
			name = "'" + name + "'"
		}
		words = append(words, name)
	}
	return strings.Join(words, " ")
}
