package admin

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
)

type topicRow struct {
	mq.TopicStats
	operator.Load
	Rates flow
}

// setting is one line of a configuration.
type setting struct{ Name, Value string }

var topicOrders = map[string]func(topicRow) int64{
	"backlog":  func(t topicRow) int64 { return t.Backlog },
	"messages": func(t topicRow) int64 { return t.Messages },
	"size":     func(t topicRow) int64 { return t.Bytes },
}

// topicRows returns the topics by name, and those of dead letters last.
func (v *request) topicRows(wanted func(mq.TopicStats) bool) []topicRow {
	loads := operator.LoadBy(v.stats, func(s mq.SubscriptionStats) string { return s.Topic })
	var rows, dead []topicRow
	for _, t := range v.stats.Topics {
		if !wanted(t) {
			continue
		}
		row := topicRow{t, loads[t.Name], v.history.rates(scope{topic: t.Name})}
		if _, ok := operator.DeadLetterGroup(t.Name); ok {
			dead = append(dead, row)
		} else {
			rows = append(rows, row)
		}
	}
	return append(rows, dead...)
}

// matches reports whether a name passes a list's filter.
func (v *request) matches(name string) bool {
	return strings.Contains(strings.ToLower(name), strings.ToLower(strings.TrimSpace(v.params.Get("name"))))
}

func (v *request) topics() (page, error) {
	rows := v.topicRows(func(t mq.TopicStats) bool { return v.matches(t.Name) })
	if by := topicOrders[v.params.Get("sort")]; by != nil {
		slices.SortStableFunc(rows, func(a, b topicRow) int { return cmp.Compare(by(b), by(a)) })
	}
	return page{template: "topics", Title: "Topics", Section: "topics", Live: true, Data: struct {
		listing[topicRow]
		Name, Sort string
	}{pageOfSlice(v, "skip", rows), v.params.Get("name"), v.params.Get("sort")}}, nil
}

type queueRow struct {
	mq.Queue
	Retired bool
}

func (v *request) topic() (page, error) {
	t, err := v.broker.Topic(v.ctx, v.params.Get("topic"))
	if err != nil {
		return page{}, err
	}
	var row topicRow
	if rows := v.topicRows(func(s mq.TopicStats) bool { return s.Name == t.Name }); len(rows) > 0 {
		row = rows[0]
	}
	draining, withShards := operator.Draining(t), operator.ShowsShards(v.stats, t)
	queues := operator.Map(t.Queues, func(q mq.Queue) queueRow { return queueRow{q, draining[q.ID]} })
	return page{template: "topic", Title: t.Name, Section: "topics", Live: true, Data: struct {
		topicRow
		Charts     []chart
		Groups     listing[subscriptionRow]
		Queues     listing[queueRow]
		Settings   []setting
		WithShards bool
	}{
		row, v.charts(scope{topic: t.Name}), pageOfSlice(v, "skip", v.subscriptions(scope{topic: t.Name})),
		pageOfSlice(v, "queues", queues), topicSettings(t.Config, withShards), withShards,
	}}, nil
}

// sizeSettings says how many queues and shards a topic has.
func sizeSettings(c mq.TopicConfig, withShards bool) []setting {
	settings := []setting{{"Queues", strconv.Itoa(c.Queues) + perShard(c)}}
	if withShards {
		settings = append(settings, setting{"Shards", strconv.Itoa(c.Shards)})
	}
	return settings
}

func perShard(c mq.TopicConfig) string {
	if c.Shards > 1 {
		return " on each shard"
	}
	return ""
}

func topicSettings(c mq.TopicConfig, withShards bool) []setting {
	limit, trace := "none", "off"
	if c.MaxBytes > 0 {
		limit = size(c.MaxBytes) + perShard(c) + ", then " + c.WhenFull.String()
	}
	if c.Trace {
		trace = "on"
	}
	return slices.Concat([]setting{{"Type", c.Type.String()}}, sizeSettings(c, withShards), []setting{
		{"Permission", c.Perm.String()},
		{"Retention", span(c.Retention)},
		{"Age limit", span(c.MaxAge)},
		{"Size limit", limit},
		{"Dedup window", span(c.DedupWindow)},
		{"Trace", trace},
	})
}
