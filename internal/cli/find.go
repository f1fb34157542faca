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
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

// search looks for a message in one topic, or in all.
type search struct {
	topic   string
	waiting bool
}

// match is a message that a search has found.
type match struct {
	*mq.Record
	tx mq.TxID // if it is a half message
}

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

// byID yields the message of a topic that has an ID, if text is one.
func byID(ctx context.Context, b *mq.Broker, topic, text string) iter.Seq2[*mq.Record, error] {
	return func(yield func(*mq.Record, error) bool) {
		id, err := input.ID(text)
		if err != nil {
			return
		}
		if r, err := b.FindByID(ctx, topic, mq.MessageID(id)); !errors.Is(err, mq.ErrNotFound) {
			yield(r, err)
		}
	}
}

// matches yields the messages that have text as a key or as their ID.
func (s *search) matches(ctx context.Context, b *mq.Broker, topics []string, text string) iter.Seq2[match, error] {
	hasKey := func(r *mq.Record) bool { return slices.Contains(r.Keys, text) }
	id, _ := input.ID(text) // empty if it is none
	var sources []iter.Seq2[*mq.Record, error]
	for _, topic := range topics {
		sources = append(sources, byID(ctx, b, topic, text), b.FindByKey(ctx, topic, text))
		if s.waiting {
			sources = append(sources, operator.Where(b.Browse(ctx, topic, &mq.BrowseOptions{Delayed: true}), hasKey))
		}
	}
	return func(yield func(match, error) bool) {
		for _, source := range sources {
			for r, err := range source {
				// A topic may be deleted during the search.
				if !errors.Is(err, mq.ErrNotFound) && !yield(match{Record: r}, err) {
					return
				}
			}
		}
		if !s.waiting {
			return
		}
		for tx, err := range b.PendingTxs(ctx) {
			if err != nil {
				yield(match{}, err)
				return
			}
			for _, r := range tx.Messages {
				if (hasKey(&r) || strings.EqualFold(string(r.ID), id)) && slices.Contains(topics, r.Topic) && !yield(match{&r, tx.ID}, nil) {
					return
				}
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
	cmd := a.query("find KEY-OR-ID", "Find messages by key or ID, and show where they stand in each group", func(ctx context.Context, b *mq.Broker, args []string) error {
		topics, err := s.topics(ctx, b)
		if err != nil {
			return err
		}
		progress := a.progress("Searching", unknownTotal)
		defer progress.stop()
		found := 0
		more, err := operator.Each(s.matches(ctx, b, topics, args[0]), limit, func(m match) error {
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
			fields.Add("Pending in transaction", string(m.tx))
			return a.detail(line.With("transaction", m.tx, m.tx != ""), fields, statuses)
		})
		a.noteLimit(more, limit)
		switch {
		case err != nil || found > 0:
			return err
		case s.waiting:
			return fail(exitNotFound, "no message has the key or ID %q", args[0])
		}
		return fail(exitNotFound, "no message has the key or ID %q; --waiting also reads through delayed and half messages", args[0])
	})
	a.addTopicFlag(cmd, &s)
	addLimitFlag(cmd, &limit)
	cmd.Flags().BoolVar(&s.waiting, "waiting", false, "also read through delayed and half messages, whose keys have no index")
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
		for r, err := range operator.Chain(topics, func(topic string) iter.Seq2[*mq.Record, error] { return byID(ctx, b, topic, args[0]) }) {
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
