package admin

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pocketmq/mq"
)

type topicRow struct {
	mq.TopicStats
	load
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
func (v *visit) topicRows(wanted func(name string) bool) []topicRow {
	loads := map[string]load{}
	for _, s := range v.stats.Subscriptions {
		l := loads[s.Topic]
		l.add(s)
		loads[s.Topic] = l
	}
	var rows, dead []topicRow
	for _, t := range v.stats.Topics {
		if !wanted(t.Name) {
			continue
		}
		row := topicRow{t, loads[t.Name], v.history.rates(scope{topic: t.Name})}
		if _, ok := deadLettersOf(t.Name); ok {
			dead = append(dead, row)
		} else {
			rows = append(rows, row)
		}
	}
	return append(rows, dead...)
}

// matches reports whether a name passes a list's filter.
func (v *visit) matches(name string) bool {
	return strings.Contains(strings.ToLower(name), strings.ToLower(strings.TrimSpace(v.params.Get("name"))))
}

func (v *visit) topics() (page, error) {
	rows := v.topicRows(v.matches)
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

func (v *visit) topic() (page, error) {
	t, err := v.broker.Topic(v.ctx, v.params.Get("topic"))
	if err != nil {
		return page{}, err
	}
	var row topicRow
	if rows := v.topicRows(func(name string) bool { return name == t.Name }); len(rows) > 0 {
		row = rows[0]
	}
	var queues []queueRow
	for _, q := range t.Queues {
		queues = append(queues, queueRow{q, q.ID >= t.Config.Queues})
	}
	return page{template: "topic", Title: t.Name, Section: "topics", Live: true, Data: struct {
		topicRow
		Charts   []chart
		Groups   listing[subscriptionRow]
		Queues   listing[queueRow]
		Settings []setting
	}{
		row, v.charts(scope{topic: t.Name}), pageOfSlice(v, "skip", v.subscriptions(scope{topic: t.Name})),
		pageOfSlice(v, "queues", queues), topicSettings(t.Config),
	}}, nil
}

func topicSettings(c mq.TopicConfig) []setting {
	limit, trace := "none", "off"
	if c.MaxBytes > 0 {
		limit = size(c.MaxBytes) + ", then " + c.WhenFull.String()
	}
	if c.Trace {
		trace = "on"
	}
	return []setting{
		{"Type", c.Type.String()},
		{"Queues", strconv.Itoa(c.Queues)},
		{"Permission", c.Perm.String()},
		{"Retention", span(c.Retention)},
		{"Age limit", span(c.MaxAge)},
		{"Size limit", limit},
		{"Dedup window", span(c.DedupWindow)},
		{"Trace", trace},
	}
}

func spans(ds []time.Duration) string {
	var parts []string
	for _, d := range ds {
		parts = append(parts, span(d))
	}
	return clip(200, strings.Join(parts, ", "))
}
