package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

// namedConsumers is how many of a subscription's consumers are listed by name.
const namedConsumers = 8

type groupRow struct {
	Name string
	operator.Load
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
func (v *request) groupRows(listed []mq.ConsumerGroup) (rows []groupRow) {
	loads := operator.LoadBy(v.stats, func(s mq.SubscriptionStats) string { return s.ConsumerGroup })
	for _, g := range listed {
		if _, subscribes := loads[g.Name]; !subscribes {
			loads[g.Name] = operator.Load{}
		}
	}
	for name, load := range loads {
		rows = append(rows, groupRow{name, load, operator.DeadLetters(v.stats, name), v.history.rates(scope{group: name}), v.stats.Stale})
	}
	slices.SortFunc(rows, func(a, b groupRow) int { return cmp.Or(cmp.Compare(b.Backlog, a.Backlog), cmp.Compare(a.Name, b.Name)) })
	return rows
}

func (v *request) subscriptions(of scope) (rows []subscriptionRow) {
	for _, s := range v.stats.Subscriptions {
		if cmp.Or(of.topic, s.Topic) == s.Topic && cmp.Or(of.group, s.ConsumerGroup) == s.ConsumerGroup {
			named := s.Consumers[:min(len(s.Consumers), namedConsumers)]
			rows = append(rows, subscriptionRow{SubscriptionStats: s, Named: named, Others: len(s.Consumers) - len(named)})
		}
	}
	return rows
}

// Key tells a group's broadcast consumers apart, each of which has a subscription of its own.
func (s subscriptionRow) Key() string {
	if s.Broadcast {
		return key("broadcast", append([]string{s.ConsumerGroup, s.Topic}, s.Named...)...)
	}
	return key("subscription", s.ConsumerGroup, s.Topic)
}

// allGroups returns none while a shard is missing, which leaves the groups that the statistics have.
func (v *request) allGroups() ([]mq.ConsumerGroup, error) {
	if v.lacksShards() {
		return nil, nil
	}
	return v.broker.ConsumerGroups(v.ctx)
}

func (v *request) groups() (page, error) {
	all, err := v.allGroups()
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

func (v *request) group() (page, error) {
	g, err := v.broker.ConsumerGroup(v.ctx, v.params.Get("group"))
	if err != nil {
		return page{}, err
	}
	row := groupRow{Name: g.Name, Dead: operator.DeadLetters(v.stats, g.Name), Rates: v.history.rates(scope{group: g.Name})}
	filters := map[string]string{}
	for _, s := range g.Subscriptions {
		filters[s.Topic] = s.Filter.String()
	}
	subs := v.subscriptions(scope{group: g.Name})
	for i, s := range subs {
		row.Load = row.Plus(s.SubscriptionStats)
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

func (v *request) blocked() (page, error) {
	g, err := v.broker.ConsumerGroup(v.ctx, v.params.Get("group"))
	if err != nil {
		return page{}, err
	}
	rows, err := pageOfScan(v, v.blockedGroups(g.Name))
	return page{template: "blocked", Title: g.Name, Section: "groups", Data: rows}, err
}

func (v *request) blockedGroups(group string) func(context.Context) iter.Seq2[blockedRow, error] {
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
	tenantConcurrency := "none"
	if c.TenantConcurrency > 0 {
		tenantConcurrency = show.Number(c.TenantConcurrency)
	}
	return []setting{
		{"Order", map[mq.Order]string{mq.OrderByGroup: "by message group", mq.OrderByQueue: "by queue", mq.OrderNone: "none"}[c.Order]},
		{"Attempts", strconv.Itoa(c.MaxAttempts)},
		{"Backoff", clip(200, strings.Join(operator.Map(c.Backoff, span), ", "))},
		{"Jitter", cmp.Or(show.Share(c.Jitter), "none")},
		{"After a dead letter", map[mq.ExhaustPolicy]string{mq.ContinueGroup: "its message group goes on", mq.HoldGroup: "its message group waits"}[c.OnExhausted]},
		{"Dedup window", span(c.DedupWindow)},
		{"Rate limit", cmp.Or(show.Rate(c.RateLimit), "none")},
		{"Tenant rate limit", cmp.Or(show.Rate(c.TenantRateLimit), "none")},
		{"Tenant concurrency", tenantConcurrency},
	}
}

// tenants is not live, since it reads the whole backlog.
func (v *request) tenants() (page, error) {
	group, topic := v.subscription()
	backlog, err := v.broker.BacklogByTenant(v.ctx, group, topic)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the backlog is too long to count here; use 'pocketmq groups backlog': %w", err)
	}
	return page{template: "tenants", Title: group, Section: "groups", Data: struct {
		operator.TenantTable
		Topic string
	}{operator.Tabulate(backlog), topic}}, err
}

type retryRow struct {
	messageRow
	Status mq.MessageStatus
}

func retryingLink(group, topic string) string {
	return link("retrying", "group", group, "topic", topic)
}

func (v *request) retrying() (page, error) {
	group, topic := v.subscription()
	var topics []string
	if topic != "" {
		topics = []string{topic}
	}
	rows, err := pageOfScan(v, func(ctx context.Context) iter.Seq2[retryRow, error] {
		return operator.Mapped(operator.Retries(ctx, v.broker, group, topics...), func(r operator.Retry) retryRow { return retryRow{rowOf(r.Record), r.Status} })
	})
	return page{template: "retrying", Title: group, Section: "groups", Data: rows}, err
}
