package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

// search looks for a message in one topic, or in all.
type search struct{ topic string }

func (a *app) addTopicFlag(cmd *cobra.Command, s *search) {
	cmd.Flags().Var(textFlag(&s.topic), "topic", "look in this `topic` only")
	_ = cmd.RegisterFlagCompletionFunc("topic", a.completion(topicNames))
}

// topics returns where to look, dead-letter topics last.
func (s *search) topics(ctx context.Context, b *mq.Broker) ([]string, error) {
	if s.topic != "" {
		_, err := b.Topic(ctx, s.topic)
		return []string{s.topic}, err
	}
	names, err := topicNames(ctx, b)
	letters := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isDeadLetterTopic(name) })
	return append(slices.DeleteFunc(names, isDeadLetterTopic), letters...), err
}

func isDeadLetterTopic(name string) bool { return strings.HasPrefix(name, mq.DeadLetterTopic("")) }

// matches yields the messages of some topics that have text as a key or as their ID.
func matches(ctx context.Context, b *mq.Broker, topics []string, text string) iter.Seq2[operator.Match, error] {
	half := operator.Where(operator.FindHalf(ctx, b, text), func(m operator.Match) bool { return slices.Contains(topics, m.Topic) })
	others := operator.Chain(topics, func(topic string) iter.Seq2[operator.Match, error] { return operator.Find(ctx, b, topic, text) })
	return func(yield func(operator.Match, error) bool) {
		for m, err := range operator.Concat(half, others) {
			// A topic may be deleted during the search.
			if !errors.Is(err, mq.ErrNotFound) && !yield(m, err) {
				return
			}
		}
	}
}

// withStatus returns a message's line with where it stands in each group, and the same as a table.
func withStatus(ctx context.Context, b *mq.Broker, r *mq.Record) (jsonl.Line, [][]string, error) {
	statuses, err := b.Status(ctx, r.Topic, r.ID)
	if errors.Is(err, mq.ErrNotFound) { // it is half, or has just gone
		err = nil
	}
	return jsonl.Of(r).With("groups", operator.Map(statuses, jsonl.StatusOf), len(statuses) > 0), statusRows(statuses), err
}

func (a *app) findCommand() *cobra.Command {
	var s search
	var limit int
	var waiting bool
	cmd := a.query("find KEY-OR-ID", "Find messages by key or ID, and show where they stand in each group", func(ctx context.Context, b *mq.Broker, args []string) error {
		topics, err := s.topics(ctx, b)
		if err != nil {
			return err
		}
		progress := a.progress("Searching", unknownTotal)
		defer progress.stop()
		found := 0
		wanted := operator.Where(matches(ctx, b, topics, args[0]), func(m operator.Match) bool { return waiting || m.Offset >= 0 })
		more, err := operator.Each(wanted, limit, func(m operator.Match) error {
			progress.stop()
			line, statuses, err := withStatus(ctx, b, m.Record)
			if err != nil {
				return err
			}
			found++
			if found > 1 && !a.json {
				fmt.Fprintln(a.Stdout)
			}
			fields := messageFields(m.Record)
			fields.Add("Pending in transaction", string(m.Tx))
			return a.detail(line.With("transaction", m.Tx, m.Tx != ""), fields, statuses)
		})
		a.noteLimit(more, limit)
		if err != nil || found > 0 {
			return err
		}
		return fail(exitNotFound, "no message has the key or ID %q", args[0])
	})
	a.addTopicFlag(cmd, &s)
	addLimitFlag(cmd, &limit)
	cmd.Flags().BoolVar(&waiting, "waiting", true, "include delayed and half messages")
	return cmd
}

type eventView struct {
	At       time.Time `json:"at"`
	Event    string    `json:"event"`
	Group    string    `json:"group,omitempty"`
	Consumer string    `json:"consumer,omitempty"`
	Attempt  int       `json:"attempt,omitempty"`
	Reason   string    `json:"error,omitempty"`
}

func (a *app) traceCommand() *cobra.Command {
	var s search
	cmd := a.query("trace ID", "Show a message's history", func(ctx context.Context, b *mq.Broker, args []string) error {
		if _, err := readID(args[0]); err != nil {
			return fmt.Errorf("%w; 'pocketmq find' gives the ID for a key", err)
		}
		topics, err := s.topics(ctx, b)
		if err != nil {
			return err
		}
		for r, err := range operator.Chain(topics, func(topic string) iter.Seq2[*mq.Record, error] { return operator.ByID(ctx, b, topic, args[0]) }) {
			if err != nil {
				return err
			}
			return a.printTrace(ctx, b, r)
		}
		return fail(exitNotFound, "no message has the ID %s", args[0])
	})
	a.addTopicFlag(cmd, &s)
	return cmd
}

func (a *app) printTrace(ctx context.Context, b *mq.Broker, r *mq.Record) error {
	line, statuses, err := withStatus(ctx, b, r)
	if err != nil {
		return err
	}
	history, err := b.Trace(ctx, r.Topic, r.ID)
	if err != nil {
		return err
	}
	if len(history) == 0 {
		defer a.note("No history was recorded. For later messages: pocketmq topics update --trace %s", shellWords(r.Topic))
	}
	events := operator.Map(history, func(e mq.TraceEvent) eventView {
		return eventView{e.At.UTC(), e.Kind.String(), e.ConsumerGroup, e.Consumer, e.Attempt, e.Reason}
	})
	return a.detail(line.With("events", events, true), messageFields(r), statuses, show.Rows(events, func(e eventView) []string {
		attempt := ""
		if e.Attempt > 0 {
			attempt = strconv.Itoa(e.Attempt)
		}
		return []string{show.Time(e.At), e.Event, e.Group, attempt, e.Consumer, e.Reason}
	}, "TIME", "EVENT", "GROUP", "ATTEMPT", "CONSUMER", "ERROR"))
}
