package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

// A group is behind once this many messages are ready for it, or one has waited this long.
const (
	behindMessages = 1000
	behindAge      = 5 * time.Minute
)

type alert struct {
	// Urgent means that it will not pass by itself.
	Urgent              bool
	Title, Detail, Href string
	// Key stays the same while the figures in the text change.
	Key      string
	messages int64
}

func (v *request) alertList() (page, error) {
	return page{template: "alerts", Title: "Alerts", Live: true, Data: pageOfSlice(v, "skip", v.alerts())}, nil
}

// alerts does without the schedules if they cannot be listed, as on a server of an older release or while a shard is missing.
func (v *request) alerts() []alert {
	alerts := alertsOf(v.stats)
	if v.lacksShards() {
		return alerts
	}
	schedules, _ := v.broker.ScheduleStats(v.ctx)
	var failing []alert
	for _, s := range schedules {
		if s.Problem != "" {
			failing = append(failing, alert{Urgent: true, Title: clip(130, s.Name) + " cannot send", Detail: clip(200, s.Problem), Href: link("schedules"), Key: key("schedule", s.Name)})
		}
	}
	urgent := slices.IndexFunc(append(alerts, alert{}), func(a alert) bool { return !a.Urgent })
	return slices.Insert(alerts, urgent, failing...)
}

// alertsOf returns a cluster's first, then the urgent ones, and then by the number of messages concerned.
func alertsOf(stats mq.Stats) []alert {
	var alerts []alert
	for _, s := range stats.Subscriptions {
		if s.Failing {
			alerts = append(alerts, alert{true, s.ConsumerGroup + " is failing",
				"Most attempts in " + s.Topic + " fail; read the errors", retryingLink(s.ConsumerGroup, s.Topic),
				key("failing", s.ConsumerGroup, s.Topic), operator.Unfinished(s.Backlog)})
		}
		if a, ok := subscriptionAlert(s, stats.Stale); ok {
			alerts = append(alerts, a)
		}
	}
	for _, t := range stats.Topics {
		if group, ok := operator.DeadLetterGroup(t.Name); ok && t.Messages > 0 {
			alerts = append(alerts, alert{true, fmt.Sprintf("%s has %s", group, show.Count(t.Messages, "dead letter")),
				"Read the errors, then redrive or discard", link("dead-letters", "group", group), key("dead", group), t.Messages})
		}
		if t.Dropped > 0 {
			alerts = append(alerts, alert{false, fmt.Sprintf("%s has dropped %s", t.Name, show.Count(t.Dropped, "message")),
				"Its limit of age or size deleted them unconsumed", topicLink(t.Name), key("dropped", t.Name), t.Dropped})
		}
	}
	for _, t := range operator.Unread(stats) {
		alerts = append(alerts, alert{false, t.Name + " has no subscriber",
			fmt.Sprintf("It has grown to %s (%s)", show.Count(t.Messages, "message"), size(t.Bytes)), topicLink(t.Name), key("unread", t.Name), t.Messages})
	}
	if parked := int64(stats.ParkedTxs); parked > 0 {
		alerts = append(alerts, alert{true, show.Count(parked, "parked transaction"), "No check gave a verdict; resolve by hand", link("transactions"), key("parked"), parked})
	}
	slices.SortStableFunc(alerts, func(a, b alert) int {
		if a.Urgent == b.Urgent {
			return cmp.Compare(b.messages, a.messages)
		} else if a.Urgent {
			return -1
		}
		return 1
	})
	if operator.DiskIsLow(stats) {
		alerts = slices.Insert(alerts, 0, alert{Urgent: true, Title: "The disk is nearly full", Detail: size(stats.FreeDiskBytes) + " free", Href: link("topics", "sort", "size"), Key: key("disk")})
	}
	return append(clusterAlerts(stats), alerts...)
}

// subscriptionAlert names the likeliest cause of a backlog. Stale statistics know of no consumers.
func subscriptionAlert(s mq.SubscriptionStats, stale bool) (alert, bool) {
	a := alert{Href: link("group", "group", s.ConsumerGroup), messages: operator.Unfinished(s.Backlog)}
	a.Detail = show.Count(a.messages, "message") + " unfinished in " + s.Topic
	if s.Backlog.OldestAge >= time.Second {
		a.Detail += ", the oldest for " + span(s.Backlog.OldestAge)
	}
	switch {
	case s.Paused:
		a.Title = s.ConsumerGroup + " is paused"
	case a.messages > 0 && len(s.Consumers) == 0 && !stale:
		a.Urgent, a.Title = true, s.ConsumerGroup+" has no consumer"
	case s.Held > 0:
		a.Urgent, a.Title = true, fmt.Sprintf("%s has %s", s.ConsumerGroup, show.Count(s.Held, "blocked message group"))
	case s.Backlog.Ready >= behindMessages || s.Backlog.Ready > 0 && s.Backlog.OldestAge >= behindAge:
		a.Title = s.ConsumerGroup + " is behind"
	}
	if a.Title == "" {
		return a, false
	}
	a.Key = key("backlog", s.ConsumerGroup, s.Topic)
	return a, true
}
