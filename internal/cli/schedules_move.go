package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"unicode/utf8"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator/show"
	"github.com/pocketmq/mq/storage/memstore"
)

// longestScheduleLine leaves room for the largest message of a schedule, in which every character is escaped.
const longestScheduleLine = 4 << 20

func (a *app) exportSchedules(ctx context.Context, b *mq.Broker, names []string) error {
	schedules, err := findSchedules(ctx, b, names)
	for i := 0; i < len(schedules) && err == nil; i++ {
		err = a.printJSON(a.Stdout, jsonl.OfSchedule(&schedules[i]))
	}
	return err
}

// importSchedules opens the broker only once the input has ended, so an export from the same directory can feed it.
func (a *app) importSchedules(ctx context.Context, args []string) error {
	if _, _, err := a.locate(); err != nil {
		return err
	}
	name, from := standardInput, a.Stdin
	if args[0] != "-" {
		f, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer f.Close()
		name, from = args[0], f
	}
	stream := interruptible(ctx, from)
	defer stream.Close()
	schedules, err := readSchedules(ctx, name, stream)
	if err != nil {
		return fmt.Errorf("%w; nothing was declared", err)
	}
	return a.withBroker(ctx, mq.Open, func(b *mq.Broker) error {
		for i, s := range schedules {
			if _, err := b.DeclareSchedule(ctx, s.Name, s.Config); err != nil {
				return fmt.Errorf("schedule %q: %w; declared were the %s before it by name", s.Name, err, show.Count(i, "schedule"))
			}
		}
		return a.report(struct {
			Declared int `json:"declared"`
		}{len(schedules)}, "Declared %s.", show.Count(len(schedules), "schedule"))
	})
}

// readSchedules declares the input's schedules on a broker in memory, so that the rules and limits stay a broker's own.
// It takes no messages, so their ticks store nothing.
func readSchedules(ctx context.Context, inputName string, r io.Reader) ([]mq.Schedule, error) {
	scratch, err := mq.OpenStore(memstore.New(), &mq.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	seen := map[string]bool{}
	declare := func(line []byte) error {
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark))) // Files that were joined may each have one.
		if len(line) == 0 {
			return nil
		}
		name, cfg, err := jsonl.ParseSchedule(line)
		switch {
		case !utf8.Valid(line):
			return errors.New("the text is not UTF-8")
		case err != nil:
			return err
		case seen[name]:
			return fmt.Errorf("schedule %q is given twice", name)
		}
		seen[name] = true
		_, err = scratch.DeclareSchedule(ctx, name, cfg)
		if err == nil {
			_, err = scratch.DeclareTopic(ctx, cfg.Message.Topic, &mq.TopicConfig{Perm: mq.ReadOnly})
		}
		return err
	}
	for line, err := range readLines(inputName, r, longestScheduleLine) {
		if err != nil {
			return nil, err
		}
		if err := declare(line.text); err != nil {
			return nil, atLine(inputName, line.number, failure{err, exitInvalid})
		}
	}
	return scratch.Schedules(ctx)
}
