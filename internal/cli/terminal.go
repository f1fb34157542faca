package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/show"
)

// confirm asks before something destructive. What names it, such as "delete topic orders".
func (a *app) confirm(ctx context.Context, format string, args ...any) error {
	what := fmt.Sprintf(format, args...)
	if a.yes {
		return nil
	} else if !a.StdinIsTerminal || !a.StderrIsTerminal {
		return fail(exitUnconfirmed, "this would %s; there is no terminal to ask on, so confirm with --yes", what)
	}
	fmt.Fprintf(a.Stderr, "This will %s.\nGo ahead? [y/N] ", show.Text(what))
	input := interruptible(ctx, a.Stdin)
	defer input.Close()
	answer, err := bufio.NewReader(input).ReadString('\n')
	if err != nil {
		fmt.Fprintln(a.Stderr)
	} else if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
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

// progress shows long work, if somebody is watching.
func (a *app) progress(what string, total int64) *show.Progress {
	if !a.StderrIsTerminal {
		return show.StartProgress(nil, what, total)
	}
	return show.StartProgress(a.Stderr, what, total)
}

// busy shows that work is going on.
func (a *app) busy(what string, work func() error) error {
	defer a.progress(what, show.Unknown).Stop()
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

// noteStale tells the user if statistics come from a replica's own copy, and has all later JSON marked likewise.
func (a *app) noteStale(stats mq.Stats) {
	a.stale = stats.Stale
	if a.stale {
		a.note("This is node %s's own copy, which may be behind the cluster.", stats.Cluster.Node)
	}
}

// printJSON writes a struct as one line.
func printJSON[T any](a *app, w io.Writer, value T) error {
	if !a.stale {
		return show.JSON(w, value)
	}
	var line bytes.Buffer
	if err := show.JSON(&line, value); err != nil {
		return err
	}
	line.Truncate(line.Len() - len("}\n"))
	line.WriteString(`,"stale":true}` + "\n")
	_, err := line.WriteTo(w)
	return err
}

// report prints a command's result: a value for scripts, or a sentence for people.
func report[T any](a *app, value T, format string, args ...any) error {
	if a.json {
		return printJSON(a, a.Stdout, value)
	}
	return show.Line(a.Stdout, format, args...)
}

// detail prints one value for scripts, or tables for people.
func detail[T any](a *app, value T, tables ...[][]string) error {
	if a.json {
		return printJSON(a, a.Stdout, value)
	}
	return show.Tables(a.Stdout, tables...)
}

// list prints a line for each item, or its table. None is what people are told if there is no item.
func list[T any](a *app, items []T, table [][]string, none string) error {
	if !a.json {
		if len(items) == 0 {
			a.note("%s", none)
		}
		return show.Table(a.Stdout, table)
	}
	for _, item := range items {
		if err := printJSON(a, a.Stdout, item); err != nil {
			return err
		}
	}
	return nil
}

// change is the result of a command that has changed something.
type change struct {
	Done        string `json:"done"`
	Group       string `json:"group,omitempty"`
	Topic       string `json:"topic,omitempty"`
	Transaction string `json:"transaction,omitempty"`
	Node        string `json:"node,omitempty"`
	Directory   string `json:"directory,omitempty"`
	Messages    *int   `json:"messages,omitempty"`
	Backlog     *int64 `json:"backlog,omitempty"`
}
