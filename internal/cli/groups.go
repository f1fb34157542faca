package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

// maxBlockedShown is the most blocked message groups that are listed for one topic.
const maxBlockedShown = 20

type groupView struct {
	Name              string             `json:"name"`
	MaxAttempts       int                `json:"maxAttempts"`
	Backoff           []string           `json:"backoff"`
	Order             string             `json:"order"`
	OnExhausted       string             `json:"onExhausted"`
	DedupWindow       string             `json:"dedupWindow,omitempty"`
	RateLimit         float64            `json:"rateLimit,omitempty"`
	TenantRateLimit   float64            `json:"tenantRateLimit,omitempty"`
	TenantConcurrency int                `json:"tenantConcurrency,omitempty"`
	Jitter            float64            `json:"jitter,omitempty"`
	Backlog           int64              `json:"backlog"`
	DeadLetters       int64              `json:"deadLetters"`
	Subscriptions     []subscriptionView `json:"subscriptions"`
	Filters           map[string]string  `json:"filters,omitempty"`
	Blocked           []blockedView      `json:"blocked,omitempty"`
	topics            []string           // without those of broadcast consumers
}

type blockedView struct {
	Topic        string          `json:"topic"`
	MessageGroup mq.MessageGroup `json:"messageGroup"`
	Messages     int64           `json:"messages"`
	Head         mq.MessageID    `json:"head"`
	jsonl.Status
}

func viewGroup(g mq.ConsumerGroup, stats mq.Stats) groupView {
	c := g.Config
	v := groupView{
		Name: g.Name, MaxAttempts: c.MaxAttempts, Backoff: operator.Map(c.Backoff, show.Duration), Order: c.Order.String(),
		OnExhausted: c.OnExhausted.String(), DeadLetters: operator.DeadLetters(stats, g.Name),
		RateLimit: c.RateLimit, TenantRateLimit: c.TenantRateLimit, TenantConcurrency: c.TenantConcurrency, Jitter: c.Jitter,
		Subscriptions: subscriptionsOf(stats, func(s mq.SubscriptionStats) bool { return s.ConsumerGroup == g.Name }),
		Filters:       map[string]string{}, topics: operator.TopicsOf(g),
	}
	if c.DedupWindow > 0 {
		v.DedupWindow = show.Duration(c.DedupWindow)
	}
	for _, s := range v.Subscriptions {
		v.Backlog += s.Backlog
	}
	for _, s := range g.Subscriptions {
		if s.Filter != (mq.Filter{}) {
			v.Filters[s.Topic] = s.Filter.String()
		}
	}
	return v
}

func (a *app) loadGroup(ctx context.Context, b *mq.Broker, name string) (groupView, error) {
	g, err := b.ConsumerGroup(ctx, name)
	if err != nil {
		return groupView{}, err
	}
	stats, err := a.readStats(ctx, b)
	return viewGroup(g, stats), err
}

func (a *app) groupsCommand() *cobra.Command {
	cmd := parent("groups", "List, show, create, update, pause and delete consumer groups",
		a.query("list", "List the consumer groups", a.listGroups),
		a.query("show GROUP", "Show a group's settings, backlog, consumers and blocked message groups", a.showGroup),
		a.query("backlog GROUP [TOPIC]", "Count a group's backlog by tenant and priority", a.showBacklog),
		a.retryingCommand(), a.createGroupCommand(), a.updateGroupCommand(),
		a.command("delete GROUP", "Delete a group with its progress and its dead letters", a.deleteGroup),
		a.subscriptionsCommand("pause GROUP [TOPIC]", "Stop a group's deliveries from one topic, or from all", "Paused", (*mq.Broker).Pause),
		a.subscriptionsCommand("resume GROUP [TOPIC]", "End a pause", "Resumed", (*mq.Broker).Resume),
		a.command("unsubscribe GROUP TOPIC", "Make a group forget its progress in a topic", a.unsubscribe))
	cmd.Aliases = []string{"group"}
	return cmd
}

func (a *app) listGroups(ctx context.Context, b *mq.Broker, _ []string) error {
	groups, err := b.ConsumerGroups(ctx)
	if err != nil {
		return err
	}
	stats, err := a.readStats(ctx, b)
	if err != nil {
		return err
	}
	views := operator.Map(groups, func(g mq.ConsumerGroup) groupView { return viewGroup(g, stats) })
	return list(a, views, func(g groupView) []string {
		topics := operator.Map(g.Subscriptions, func(s subscriptionView) string { return s.Topic })
		return []string{g.Name, g.Order, strconv.Itoa(g.MaxAttempts), show.Number(g.Backlog), show.Number(g.DeadLetters), show.Clip(strings.Join(topics, ", "), 80)}
	}, "No consumer groups.", "GROUP", "ORDER", "MAX ATTEMPTS", "BACKLOG", "DEAD LETTERS", "TOPICS")
}

func (a *app) showGroup(ctx context.Context, b *mq.Broker, args []string) error {
	g, err := a.loadGroup(ctx, b, args[0])
	if err != nil {
		return err
	}
	var fields show.Fields
	fields.Add("Group", g.Name)
	fields.Add("Order", g.Order)
	fields.Add("Max attempts", strconv.Itoa(g.MaxAttempts))
	fields.Add("Backoff", strings.Join(g.Backoff, ","))
	fields.Add("Jitter", show.Share(g.Jitter))
	fields.Add("On exhausted", g.OnExhausted)
	fields.Add("Dedup window", g.DedupWindow)
	fields.Add("Rate limit", show.Rate(g.RateLimit))
	fields.Add("Tenant rate limit", show.Rate(g.TenantRateLimit))
	if g.TenantConcurrency > 0 {
		fields.Add("Tenant concurrency", show.Number(g.TenantConcurrency))
	}
	fields.Add("Dead letters", show.Number(g.DeadLetters))
	for _, s := range g.Subscriptions {
		fields.Add("Filter on "+s.Topic, g.Filters[s.Topic])
		fields.Add("Consumers of "+s.Topic, strings.Join(s.Consumers, ", "))
	}
	for _, topic := range g.topics {
		blocked, more, err := operator.Take(b.BlockedGroups(ctx, g.Name, topic), maxBlockedShown)
		if err != nil {
			return err
		} else if more {
			a.note("Only the oldest %d blocked message groups of topic %s are shown.", maxBlockedShown, topic)
		}
		for _, m := range blocked {
			g.Blocked = append(g.Blocked, blockedView{topic, m.Group, m.Messages, m.Head, jsonl.StatusOf(m.Status)})
		}
	}
	return a.detail(g, fields, subscriptionRows(g.Subscriptions), show.Rows(g.Blocked, func(m blockedView) []string {
		return []string{string(m.MessageGroup), m.Topic, show.Number(m.Messages), string(m.Head), m.State, strconv.Itoa(m.Attempts), show.Clip(m.Reason, 100)}
	}, "BLOCKED MESSAGE GROUP", "TOPIC", "MESSAGES", "HEAD", "STATE", "ATTEMPTS", "ERROR"))
}

func (a *app) retryingCommand() *cobra.Command {
	var limit int
	cmd := a.query("retrying GROUP [TOPIC]", "List the messages that a group has failed and not finished, with their errors", func(ctx context.Context, b *mq.Broker, args []string) error {
		return stream(a, operator.Retries(ctx, b, args[0], args[1:]...), limit, func(r operator.Retry) jsonl.Line {
			return jsonl.Of(r.Record).With("groups", []jsonl.Status{jsonl.StatusOf(r.Status)}, true)
		}, func(r operator.Retry) []string {
			s := r.Status
			return []string{string(r.ID), r.Topic, keysCell(r.Record), s.State.String(), strconv.Itoa(s.Attempts), show.Time(s.Until), show.Clip(s.Reason, 100)}
		}, "No retrying messages.", "ID", "TOPIC", "KEYS", "STATE", "FAILURES", "UNTIL", "ERROR")
	})
	addLimitFlag(cmd, &limit)
	return cmd
}

// addGroupFlags returns a function that applies the flags that were given.
func addGroupFlags(cmd *cobra.Command) func(*mq.ConsumerGroupConfig) {
	var given mq.ConsumerGroupConfig
	flags := cmd.Flags()
	flags.Var(positive(countFlag(&given.MaxAttempts)), "max-attempts", "the deliveries before a failing message is a dead letter (default 17)")
	flags.Var(listFlag(&given.Backoff, input.Durations), "backoff", "the `waits` after each failed attempt, such as 1s,10s,5m; the last repeats")
	enumFlag(cmd, &given.Order, mq.OrderByGroup, mq.OrderNone, "order", "which messages wait for one another")
	enumFlag(cmd, &given.OnExhausted, mq.ContinueGroup, mq.HoldGroup, "on-exhausted", "what a message group does behind a dead letter")
	flags.Var(orNone(durationFlag(&given.DedupWindow)), "dedup-window", "skip a message whose twin was acked within this time (default none)")
	flags.Var(shareFlag(&given.Jitter), "jitter", "how much each wait may vary, such as 0.2 or 20% (default none)")
	flags.Var(rateFlag(&given.RateLimit), "rate-limit", "the most deliveries over all consumers, such as 10/s or 600/min (default none)")
	flags.Var(rateFlag(&given.TenantRateLimit), "tenant-rate-limit", "the most deliveries for each tenant (default none)")
	flags.Var(orNone(countFlag(&given.TenantConcurrency)), "tenant-concurrency", "the most messages of one tenant in flight (default none)")
	return func(c *mq.ConsumerGroupConfig) {
		copyIfGiven(cmd, "max-attempts", &c.MaxAttempts, given.MaxAttempts)
		copyIfGiven(cmd, "backoff", &c.Backoff, given.Backoff)
		copyIfGiven(cmd, "order", &c.Order, given.Order)
		copyIfGiven(cmd, "on-exhausted", &c.OnExhausted, given.OnExhausted)
		copyIfGiven(cmd, "dedup-window", &c.DedupWindow, max(given.DedupWindow, 0))
		copyIfGiven(cmd, "jitter", &c.Jitter, given.Jitter)
		copyIfGiven(cmd, "rate-limit", &c.RateLimit, given.RateLimit)
		copyIfGiven(cmd, "tenant-rate-limit", &c.TenantRateLimit, given.TenantRateLimit)
		copyIfGiven(cmd, "tenant-concurrency", &c.TenantConcurrency, max(given.TenantConcurrency, 0))
	}
}

func (a *app) createGroupCommand() *cobra.Command {
	var apply func(*mq.ConsumerGroupConfig)
	cmd := a.command("create NAME", "Create a consumer group", func(ctx context.Context, b *mq.Broker, args []string) error {
		if _, err := b.ConsumerGroup(ctx, args[0]); !errors.Is(err, mq.ErrNotFound) {
			return cmp.Or(err, fail(exitConflict, "group %q exists; change it with 'pocketmq groups update'", args[0]))
		}
		var cfg mq.ConsumerGroupConfig
		apply(&cfg)
		_, err := b.DeclareConsumerGroup(ctx, args[0], &cfg)
		return a.reportChange(err, change{Done: "created", Group: args[0]}, "Created group %s.", args[0])
	})
	apply = addGroupFlags(cmd)
	return cmd
}

func (a *app) updateGroupCommand() *cobra.Command {
	var apply func(*mq.ConsumerGroupConfig)
	cmd := a.command("update GROUP", "Change the given settings of a consumer group", func(ctx context.Context, b *mq.Broker, args []string) error {
		_, err := b.UpdateConsumerGroup(ctx, args[0], apply)
		return a.reportChange(err, change{Done: "updated", Group: args[0]}, "Updated group %s.", args[0])
	})
	apply = addGroupFlags(cmd)
	requireSetting(cmd)
	return cmd
}

func (a *app) deleteGroup(ctx context.Context, b *mq.Broker, args []string) error {
	g, err := a.loadGroup(ctx, b, args[0])
	if err != nil {
		return err
	}
	if err := a.confirm(ctx, "delete group %q with its backlog of %s and its %s", g.Name,
		show.Count(g.Backlog, "message"), show.Count(g.DeadLetters, "dead letter")); err != nil {
		return err
	}
	err = b.DeleteConsumerGroup(ctx, g.Name)
	return a.reportChange(err, change{Done: "deleted", Group: g.Name}, "Deleted group %s.", g.Name)
}
