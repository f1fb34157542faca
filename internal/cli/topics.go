package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

type topicView struct {
	topicCounts
	Type        string      `json:"type"`
	Queues      int         `json:"queues"`
	Shards      int         `json:"shards,omitempty"` // zero where there are no shards to speak of
	Perm        string      `json:"perm"`
	Retention   string      `json:"retention"`
	MaxAge      string      `json:"maxAge,omitempty"`
	MaxBytes    int64       `json:"maxBytes,omitempty"`
	WhenFull    string      `json:"whenFull"`
	DedupWindow string      `json:"dedupWindow"`
	Trace       bool        `json:"trace"`
	Offsets     []queueView `json:"offsets"`
	// Subscriptions is nil in a list of topics.
	Subscriptions []subscriptionView `json:"subscriptions,omitzero"`
	placed        []int              // the shards that carry it
}

type queueView struct {
	ID int `json:"queue"`
	// The offsets are nil while the queue's shard has no leader.
	FirstOffset *int64 `json:"first"`
	NextOffset  *int64 `json:"next"`
	Shard       *int   `json:"shard,omitempty"`
}

func viewQueue(q mq.Queue, withShard bool) queueView {
	v := queueView{ID: q.ID}
	if q.NextOffset >= 0 {
		v.FirstOffset, v.NextOffset = &q.FirstOffset, &q.NextOffset
	}
	if withShard {
		v.Shard = &q.Shard
	}
	return v
}

func (t topicView) queueRows() [][]string {
	header := []string{"QUEUE", "FIRST OFFSET", "NEXT OFFSET"}
	if t.Shards > 0 {
		header = append(header, "SHARD")
	}
	return show.Rows(t.Offsets, func(q queueView) []string {
		row := []string{strconv.Itoa(q.ID), "unknown", "unknown"}
		if q.NextOffset != nil {
			row[1], row[2] = fmt.Sprint(*q.FirstOffset), fmt.Sprint(*q.NextOffset)
		}
		if q.Shard != nil {
			row = append(row, strconv.Itoa(*q.Shard))
		}
		return row
	}, header...)
}

func viewTopic(t mq.Topic, stats mq.Stats) topicView {
	c, withShards := t.Config, operator.ShowsShards(stats, t)
	v := topicView{
		topicCounts: topicCounts(operator.TopicStats(stats, t.Name)), Type: c.Type.String(), Queues: c.Queues, Perm: c.Perm.String(),
		Retention: show.Duration(c.Retention), MaxBytes: max(c.MaxBytes, 0), WhenFull: c.WhenFull.String(),
		DedupWindow: show.Duration(c.DedupWindow), Trace: c.Trace,
		Offsets: operator.Map(t.Queues, func(q mq.Queue) queueView { return viewQueue(q, withShards) }),
		placed:  operator.ShardsOf(t),
	}
	if withShards {
		v.Shards = c.Shards
	}
	if c.MaxAge > 0 {
		v.MaxAge = show.Duration(c.MaxAge)
	}
	return v
}

func (a *app) topicsCommand() *cobra.Command {
	cmd := parent("topics", "List, show, create, update and delete topics",
		a.query("list", "List the topics", a.listTopics),
		a.query("show TOPIC", "Show a topic's settings, queues and subscribers", a.showTopic),
		a.createTopicCommand(), a.updateTopicCommand(),
		a.command("delete TOPIC", "Delete a topic with its messages and subscriptions", a.deleteTopic))
	cmd.Aliases = []string{"topic"}
	return cmd
}

func (a *app) listTopics(ctx context.Context, b *mq.Broker, _ []string) error {
	topics, err := b.Topics(ctx)
	if err != nil {
		return err
	}
	stats, err := a.readStats(ctx, b)
	if err != nil {
		return err
	}
	views := operator.Map(topics, func(t mq.Topic) topicView { return viewTopic(t, stats) })
	header := []string{"TOPIC", "TYPE", "QUEUES", "PERM", "RETENTION", "MESSAGES", "DELAYED", "SIZE"}
	if slices.ContainsFunc(views, func(t topicView) bool { return t.Shards > 0 }) {
		header = append(header, "ON SHARDS")
	}
	return list(a, views, func(t topicView) []string {
		return []string{
			t.Name, t.Type, strconv.Itoa(t.Queues), t.Perm, t.Retention, show.Number(t.Messages), show.Number(t.Delayed), show.Bytes(t.Bytes),
			strings.Join(operator.Map(t.placed, strconv.Itoa), ","),
		}[:len(header)]
	}, "No topics.", header...)
}

// loadTopic returns a topic with its subscriptions.
func (a *app) loadTopic(ctx context.Context, b *mq.Broker, name string) (topicView, error) {
	topic, err := b.Topic(ctx, name)
	if err != nil {
		return topicView{}, err
	}
	stats, err := a.readStats(ctx, b)
	t := viewTopic(topic, stats)
	t.Subscriptions = subscriptionsOf(stats, func(s mq.SubscriptionStats) bool { return s.Topic == t.Name })
	return t, err
}

func (a *app) showTopic(ctx context.Context, b *mq.Broker, args []string) error {
	t, err := a.loadTopic(ctx, b, args[0])
	if err != nil {
		return err
	}
	var fields show.Fields
	fields.Add("Topic", t.Name)
	fields.Add("Type", t.Type)
	each := ""
	if len(t.placed) > 1 {
		each = " on each shard"
	}
	fields.Add("Queues", strconv.Itoa(t.Queues)+each)
	if t.Shards > 0 {
		fields.Add("Shards", fmt.Sprintf("%d, on %s", t.Shards, operator.NameShards(t.placed)))
	}
	fields.Add("Perm", t.Perm)
	fields.Add("Retention", t.Retention)
	fields.Add("Max age", t.MaxAge)
	if t.MaxBytes > 0 {
		fields.Add("Max bytes", show.Bytes(t.MaxBytes)+each)
		fields.Add("When full", t.WhenFull)
	}
	fields.Add("Dedup window", t.DedupWindow)
	fields.Add("Trace", strconv.FormatBool(t.Trace))
	fields.Add("Messages", fmt.Sprintf("%s, %s delayed, %s half", show.Number(t.Messages), show.Number(t.Delayed), show.Number(t.Half)))
	fields.Add("Size", show.Bytes(t.Bytes))
	fields.Add("Cancelled", show.Number(t.Cancelled))
	return a.detail(t, fields, t.queueRows(), subscriptionRows(t.Subscriptions))
}

// addTopicFlags returns a function that applies the flags that were given.
func addTopicFlags(cmd *cobra.Command) func(*mq.TopicConfig) {
	var given mq.TopicConfig
	flags := cmd.Flags()
	enumFlag(cmd, &given.Type, mq.Mixed, mq.Priority, "type", "the messages that it accepts")
	flags.Var(positive(countFlag(&given.Queues)), "queues", "the number of queues, on each of its shards (default 4)")
	flags.Var(positive(countFlag(&given.Shards)), "shards", "how many of a cluster's shards carry it; it can be raised, but not lowered (default 1)")
	flags.Var(orNone(durationFlag(&given.Retention)), "retention", "how long consumed messages stay, or none (default 72h)")
	flags.Var(orNone(durationFlag(&given.MaxAge)), "max-age", "delete messages at this age, consumed or not (default none)")
	flags.Var(orNone(sizeFlag(&given.MaxBytes)), "max-bytes", "the limit on the size of its messages (default none)")
	enumFlag(cmd, &given.WhenFull, mq.RejectWhenFull, mq.DropOldestWhenFull, "when-full", "what a send does at --max-bytes")
	enumFlag(cmd, &given.Perm, mq.ReadWrite, mq.WriteOnly, "perm", "what may be done with it")
	flags.Var(orNone(durationFlag(&given.DedupWindow)), "dedup-window", "how long a dedup key is remembered, or none (default 24h)")
	flags.BoolVar(&given.Trace, "trace", false, "record each message's history; --trace=false stops")
	return func(c *mq.TopicConfig) {
		copyIfGiven(cmd, "type", &c.Type, given.Type)
		copyIfGiven(cmd, "queues", &c.Queues, given.Queues)
		copyIfGiven(cmd, "shards", &c.Shards, given.Shards)
		copyIfGiven(cmd, "retention", &c.Retention, given.Retention)
		copyIfGiven(cmd, "max-age", &c.MaxAge, max(given.MaxAge, 0))
		copyIfGiven(cmd, "max-bytes", &c.MaxBytes, max(given.MaxBytes, 0))
		copyIfGiven(cmd, "when-full", &c.WhenFull, given.WhenFull)
		copyIfGiven(cmd, "perm", &c.Perm, given.Perm)
		copyIfGiven(cmd, "dedup-window", &c.DedupWindow, given.DedupWindow)
		copyIfGiven(cmd, "trace", &c.Trace, given.Trace)
	}
}

func (a *app) createTopicCommand() *cobra.Command {
	var apply func(*mq.TopicConfig)
	cmd := a.command("create NAME", "Create a topic", func(ctx context.Context, b *mq.Broker, args []string) error {
		if _, err := b.Topic(ctx, args[0]); !errors.Is(err, mq.ErrNotFound) {
			return cmp.Or(err, fail(exitConflict, "topic %q exists; change it with 'pocketmq topics update'", args[0]))
		}
		var cfg mq.TopicConfig
		apply(&cfg)
		_, err := b.DeclareTopic(ctx, args[0], &cfg)
		return a.reportChange(err, change{Done: "created", Topic: args[0]}, "Created topic %s.", args[0])
	})
	apply = addTopicFlags(cmd)
	return cmd
}

func (a *app) updateTopicCommand() *cobra.Command {
	var apply func(*mq.TopicConfig)
	cmd := a.command("update TOPIC", "Change the given settings of a topic", func(ctx context.Context, b *mq.Broker, args []string) error {
		topic, err := b.Topic(ctx, args[0])
		if err != nil {
			return err
		}
		next := topic.Config
		apply(&next)
		if lost := losses(topic.Config, next); len(lost) > 0 {
			if err := a.confirm(ctx, "let topic %q delete %s", topic.Name, strings.Join(lost, ", and ")); err != nil {
				return err
			}
		}
		_, err = b.UpdateTopic(ctx, topic.Name, apply)
		return a.reportChange(err, change{Done: "updated", Topic: topic.Name}, "Updated topic %s.", topic.Name)
	})
	apply = addTopicFlags(cmd)
	requireSetting(cmd)
	return cmd
}

// losses names the messages that a topic keeps now, and would delete under the next configuration.
func losses(now, next mq.TopicConfig) (lost []string) {
	if next.MaxAge > 0 && (now.MaxAge <= 0 || next.MaxAge < now.MaxAge) {
		lost = append(lost, "all messages older than "+show.Duration(next.MaxAge)+", consumed or not")
	}
	if now.Retention > 0 && next.Retention < now.Retention {
		lost = append(lost, "consumed messages after "+show.Duration(max(next.Retention, 0)))
	}
	tighter := next.MaxBytes > 0 && (now.MaxBytes <= 0 || next.MaxBytes < now.MaxBytes)
	if next.MaxBytes > 0 && next.WhenFull == mq.DropOldestWhenFull && (tighter || now.WhenFull != next.WhenFull) {
		lost = append(lost, "the oldest messages beyond "+show.Bytes(next.MaxBytes)+", consumed or not")
	} else if tighter {
		lost = append(lost, "consumed messages beyond "+show.Bytes(next.MaxBytes))
	}
	return lost
}

func (a *app) deleteTopic(ctx context.Context, b *mq.Broker, args []string) error {
	t, err := a.loadTopic(ctx, b, args[0])
	if err != nil {
		return err
	}
	if err := a.confirm(ctx, "delete topic %q with %s and %s", t.Name,
		show.Count(t.Messages+t.Delayed+t.Half, "message"), show.Count(len(t.Subscriptions), "subscription")); err != nil {
		return err
	}
	err = b.DeleteTopic(ctx, t.Name)
	return a.reportChange(err, change{Done: "deleted", Topic: t.Name}, "Deleted topic %s.", t.Name)
}
