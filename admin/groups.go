package admin

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/pocketmq/mq"
)

// namedConsumers is how many of a subscription's consumers are listed by name.
const namedConsumers = 8

type groupRow struct {
	Name string
	load
	Dead  int64
	Rates flow
	// Stale means that its consumers are not known.
	Stale bool
}

type subscriptionRow struct {
	mq.SubscriptionStats
	Filter string
	// Named are the first consumers, and Others counts the rest.
	Named  []string
	Others int
}

type blockedRow struct {
	mq.BlockedGroup
	Topic string
}

// groupRows returns the groups that have a subscription or are listed, the one with most backlog first.
func (v *visit) groupRows(listed []mq.ConsumerGroup) []groupRow {
	byName := map[string]groupRow{}
	for _, g := range listed {
		byName[g.Name] = groupRow{Name: g.Name}
	}
	for _, s := range v.stats.Subscriptions {
		row := byName[s.ConsumerGroup]
		row.Name, row.Stale = s.ConsumerGroup, v.stats.Stale
		row.add(s)
		byName[s.ConsumerGroup] = row
	}
	rows := slices.SortedFunc(maps.Values(byName), func(a, b groupRow) int {
		return cmp.Or(cmp.Compare(b.Backlog, a.Backlog), cmp.Compare(a.Name, b.Name))
	})
	for i, row := range rows {
		rows[i].Dead, rows[i].Rates = v.topicStats(mq.DeadLetterTopic(row.Name)).Messages, v.history.rates(scope{group: row.Name})
	}
	return rows
}

// topicStats is zero for a topic that does not exist.
func (v *visit) topicStats(name string) mq.TopicStats {
	if i, ok := slices.BinarySearchFunc(v.stats.Topics, name, func(t mq.TopicStats, name string) int { return cmp.Compare(t.Name, name) }); ok {
		return v.stats.Topics[i]
	}
	return mq.TopicStats{}
}

func (v *visit) subscriptions(of scope) (rows []subscriptionRow) {
	for _, s := range v.stats.Subscriptions {
		if cmp.Or(of.topic, s.Topic) == s.Topic && cmp.Or(of.group, s.ConsumerGroup) == s.ConsumerGroup {
			named := s.Consumers[:min(len(s.Consumers), namedConsumers)]
			rows = append(rows, subscriptionRow{SubscriptionStats: s, Named: named, Others: len(s.Consumers) - len(named)})
		}
	}
	return rows
}

func (v *visit) groups() (page, error) {
	all, err := v.broker.ConsumerGroups(v.ctx)
	if err != nil {
		return page{}, err
	}
	rows := slices.DeleteFunc(v.groupRows(all), func(g groupRow) bool { return !v.matches(g.Name) })
	if v.params.Get("sort") != "backlog" {
		slices.SortFunc(rows, func(a, b groupRow) int { return cmp.Compare(a.Name, b.Name) })
	}
	return page{template: "groups", Title: "Consumer groups", Section: "groups", Live: true, Data: struct {
		listing[groupRow]
		Name, Sort string
	}{pageOfSlice(v, "skip", rows), v.params.Get("name"), v.params.Get("sort")}}, nil
}

func (v *visit) group() (page, error) {
	g, err := v.broker.ConsumerGroup(v.ctx, v.params.Get("group"))
	if err != nil {
		return page{}, err
	}
	row := groupRow{Name: g.Name, Dead: v.topicStats(mq.DeadLetterTopic(g.Name)).Messages, Rates: v.history.rates(scope{group: g.Name})}
	filters := map[string]string{}
	for _, s := range g.Subscriptions {
		filters[s.Topic] = s.Filter.String()
	}
	subs := v.subscriptions(scope{group: g.Name})
	for i, s := range subs {
		row.add(s.SubscriptionStats)
		if filter := filters[s.Topic]; filter != "*" && !s.Broadcast {
			subs[i].Filter = filter
		}
	}
	blocked, more, err := collect(v, v.blockedGroups(g.Name), func(blockedRow) bool { return true })
	if more {
		blocked.Next = link("blocked", "group", g.Name, "skip", strconv.Itoa(len(blocked.Rows)))
	}
	return page{template: "group", Title: g.Name, Section: "groups", Live: true, Data: struct {
		groupRow
		Charts   []chart
		Topics   listing[subscriptionRow]
		Blocked  listing[blockedRow]
		Settings []setting
	}{row, v.charts(scope{group: g.Name}), pageOfSlice(v, "skip", subs), blocked, groupSettings(g.Config)}}, err
}

func (v *visit) blocked() (page, error) {
	g, err := v.broker.ConsumerGroup(v.ctx, v.params.Get("group"))
	if err != nil {
		return page{}, err
	}
	rows, err := pageOfScan(v, v.blockedGroups(g.Name))
	return page{template: "blocked", Title: g.Name, Section: "groups", Data: rows}, err
}

func (v *visit) blockedGroups(group string) func(context.Context) iter.Seq2[blockedRow, error] {
	return func(ctx context.Context) iter.Seq2[blockedRow, error] {
		return func(yield func(blockedRow, error) bool) {
			for _, s := range v.subscriptions(scope{group: group}) {
				if s.Broadcast || s.Held+s.Backlog.Retrying == 0 {
					continue
				}
				for g, err := range v.broker.BlockedGroups(ctx, group, s.Topic) {
					if !errors.Is(err, mq.ErrNotFound) && !yield(blockedRow{g, s.Topic}, err) {
						return
					}
				}
			}
		}
	}
}

func groupSettings(c mq.ConsumerGroupConfig) []setting {
	return []setting{
		{"Order", map[mq.Order]string{mq.OrderByGroup: "by message group", mq.OrderByQueue: "by queue", mq.OrderNone: "none"}[c.Order]},
		{"Attempts", strconv.Itoa(c.MaxAttempts)},
		{"Backoff", spans(c.Backoff)},
		{"After a dead letter", map[mq.ExhaustPolicy]string{mq.ContinueGroup: "its message group goes on", mq.HoldGroup: "its message group waits"}[c.OnExhausted]},
		{"Dedup window", span(c.DedupWindow)},
	}
}
