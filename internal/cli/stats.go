package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

// topicCounts gives [mq.TopicStats] its names in JSON.
type topicCounts struct {
	Name        string `json:"name"`
	Messages    int64  `json:"messages"`
	Delayed     int64  `json:"delayed"`
	Half        int64  `json:"half"`
	Bytes       int64  `json:"bytes"`
	Stored      int64  `json:"stored"`
	StoredBytes int64  `json:"storedBytes"`
	Dropped     int64  `json:"dropped"`
	Cancelled   int64  `json:"cancelled"`
}

type subscriptionView struct {
	Group         string   `json:"group"`
	Topic         string   `json:"topic"`
	Backlog       int64    `json:"backlog"`
	Ready         int64    `json:"ready"`
	InFlight      int64    `json:"inFlight"`
	Retrying      int64    `json:"retrying"`
	OldestSeconds float64  `json:"oldestSeconds"`
	Held          int64    `json:"held"`
	Throttled     int64    `json:"throttledTenants,omitempty"`
	RateLimited   bool     `json:"rateLimited,omitempty"`
	Consumers     []string `json:"consumers"`
	Pull          bool     `json:"pull"`
	Broadcast     bool     `json:"broadcast"`
	Paused        bool     `json:"paused"`
	Failing       bool     `json:"failing"`
	Delivered     int64    `json:"delivered"`
	Acked         int64    `json:"acked"`
	Retried       int64    `json:"retried"`
	DeadLettered  int64    `json:"deadLettered"`
	Deduplicated  int64    `json:"deduplicated"`
	stale         bool     // so that its consumers are not known
}

func subscriptionsOf(stats mq.Stats, wanted func(mq.SubscriptionStats) bool) []subscriptionView {
	views := []subscriptionView{}
	for _, s := range stats.Subscriptions {
		if wanted(s) {
			views = append(views, subscriptionView{
				Group: s.ConsumerGroup, Topic: s.Topic, Backlog: operator.Unfinished(s.Backlog), Ready: s.Backlog.Ready, InFlight: s.Backlog.InFlight,
				Retrying: s.Backlog.Retrying, OldestSeconds: s.Backlog.OldestAge.Seconds(), Held: s.Held,
				Throttled: s.ThrottledTenants, RateLimited: s.RateLimited,
				Consumers: append([]string{}, s.Consumers...), Pull: s.Pull, Broadcast: s.Broadcast, Paused: s.Paused, Failing: s.Failing,
				Delivered: s.Delivered, Acked: s.Acked, Retried: s.Retried, DeadLettered: s.DeadLettered, Deduplicated: s.Deduplicated,
				stale: stats.Stale,
			})
		}
	}
	return views
}

// remarks names what is special about a subscription, above all what keeps its backlog from shrinking.
func (s subscriptionView) remarks() string {
	var remarks []string
	add := func(applies bool, remark string) {
		if applies {
			remarks = append(remarks, remark)
		}
	}
	add(s.Failing, "failing")
	add(s.Paused, "paused")
	add(s.Backlog > 0 && len(s.Consumers) == 0 && !s.stale, "no consumer")
	add(s.RateLimited, "at its rate limit")
	add(s.Throttled > 0, show.Count(s.Throttled, "tenant")+" at a limit")
	add(s.Held > 0, show.Count(s.Held, "message group")+" held")
	add(s.Pull, "pull")
	add(s.Broadcast, "broadcast")
	return strings.Join(remarks, ", ")
}

func subscriptionRows(views []subscriptionView) [][]string {
	return show.Rows(views, func(s subscriptionView) []string {
		oldest, consumers := "", show.Number(len(s.Consumers))
		if s.stale {
			consumers = "unknown"
		}
		if s.Backlog > 0 {
			oldest = show.Duration(time.Duration(s.OldestSeconds) * time.Second)
		}
		return []string{
			s.Group, s.Topic, show.Number(s.Ready), show.Number(s.InFlight), show.Number(s.Retrying), oldest,
			show.Number(s.Acked), consumers, s.remarks(),
		}
	}, "GROUP", "TOPIC", "READY", "IN FLIGHT", "RETRYING", "OLDEST", "ACKED", "CONSUMERS", "REMARKS")
}

type statsView struct {
	Topics        []topicCounts      `json:"topics"`
	Subscriptions []subscriptionView `json:"subscriptions"`
	DeadLetters   int64              `json:"deadLetters"`
	PendingTxs    int                `json:"pendingTransactions"`
	ParkedTxs     int                `json:"parkedTransactions"`
	FreeDiskBytes int64              `json:"freeDiskBytes"`
	Cluster       clusterView        `json:"cluster,omitzero"`
	Alerts        []string           `json:"alerts"`
}

// alertsOf names the trouble that the figures alone do not show, and the command that leads on from it.
func alertsOf(stats mq.Stats) []string {
	alerts := []string{}
	if missing := operator.MissingShards(stats); len(missing) > 0 {
		alerts = append(alerts, describeMissing(missing))
	}
	if operator.DiskIsLow(stats) {
		alerts = append(alerts, fmt.Sprintf("the disk is nearly full, with %s free; to see what takes the space, run: pocketmq topics list", show.Bytes(stats.FreeDiskBytes)))
	}
	for _, s := range stats.Subscriptions {
		if s.Failing {
			alerts = append(alerts, fmt.Sprintf("group %s is failing on topic %s; for its errors, run: pocketmq groups retrying %s",
				s.ConsumerGroup, s.Topic, shellWords(s.ConsumerGroup, s.Topic)))
		}
	}
	for _, t := range operator.Unread(stats) {
		alerts = append(alerts, fmt.Sprintf("topic %s has no subscriber, and has grown to %s (%s); to look at them, run: pocketmq tail %s",
			t.Name, show.Count(t.Messages, "message"), show.Bytes(t.Bytes), shellWords(t.Name)))
	}
	return alerts
}

func (a *app) statsCommand() *cobra.Command {
	return a.query("stats", "Show each topic's size, each group's backlog with the largest first, and alerts", func(ctx context.Context, b *mq.Broker, _ []string) error {
		stats, err := a.readStats(ctx, b)
		if err != nil {
			return err
		}
		v := statsView{
			Topics:        operator.Map(stats.Topics, func(t mq.TopicStats) topicCounts { return topicCounts(t) }),
			Subscriptions: subscriptionsOf(stats, func(mq.SubscriptionStats) bool { return true }),
			PendingTxs:    stats.PendingTxs, ParkedTxs: stats.ParkedTxs, FreeDiskBytes: stats.FreeDiskBytes, Alerts: alertsOf(stats),
		}
		slices.SortStableFunc(v.Subscriptions, func(x, y subscriptionView) int { return cmp.Compare(y.Backlog, x.Backlog) })
		for _, t := range v.Topics {
			if isDeadLetterTopic(t.Name) {
				v.DeadLetters += t.Messages
			}
		}
		var fields show.Fields
		fields.Add("Dead letters", show.Number(v.DeadLetters))
		fields.Add("Transactions", fmt.Sprintf("%s pending, %s of them parked", show.Number(v.PendingTxs), show.Number(v.ParkedTxs)))
		if v.FreeDiskBytes >= 0 {
			fields.Add("Free disk", show.Bytes(v.FreeDiskBytes))
		}
		if stats.Cluster.Node != "" {
			v.Cluster = clusterOf(stats)
			fields.Add("Cluster", v.Cluster.summary())
		}
		var alerts show.Fields
		for _, alert := range v.Alerts {
			alerts.Add("Alert", alert)
		}
		return a.detail(v, show.Rows(v.Topics, func(t topicCounts) []string {
			return []string{t.Name, show.Number(t.Messages), show.Number(t.Delayed), show.Number(t.Half), show.Bytes(t.Bytes), show.Number(t.Dropped)}
		}, "TOPIC", "MESSAGES", "DELAYED", "HALF", "SIZE", "DROPPED"), subscriptionRows(v.Subscriptions), fields, alerts)
	})
}
