package remoting

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

// groupData is a group's configuration. What a request leaves out stays as it is.
type groupData struct {
	Name        string       `json:"groupName"`
	Retries     *int         `json:"retryMaxTimes"`
	Orderly     *bool        `json:"consumeMessageOrderly"`
	Consume     *bool        `json:"consumeEnable"`
	RetryPolicy *retryPolicy `json:"groupRetryPolicy"`
	// These are only reported.
	RetryQueues int  `json:"retryQueueNums"`
	Broadcast   bool `json:"consumeBroadcastEnable"`
	Notify      bool `json:"notifyConsumerIdsChangedEnable"`
}

// retryPolicy is a backoff in milliseconds.
type retryPolicy struct {
	Type        string             `json:"type"`
	Steps       *retrySteps        `json:"customizedRetryPolicy,omitempty"`
	Exponential *exponentialPolicy `json:"exponentialRetryPolicy,omitempty"`
}

type retrySteps struct {
	Next []int64 `json:"next"`
}

type exponentialPolicy struct{ Initial, Max, Multiplier float64 }

// RocketMQ passes over the first steps of a list, and raises an exponential backoff only so often.
const unusedSteps, maxExponent = 2, 32

// backoff returns nil for the default policy.
func (p *retryPolicy) backoff() (backoff []time.Duration) {
	switch {
	case p == nil:
	case p.Type == "EXPONENTIAL":
		e := cmp.Or(p.Exponential, &exponentialPolicy{})
		initial, longest, multiplier := cmp.Or(e.Initial, 5e3), cmp.Or(e.Max, 72e5), cmp.Or(e.Multiplier, 2)
		for n := range maxExponent + 1 {
			backoff = append(backoff, toDuration(int64(min(initial*math.Pow(multiplier, float64(n)), longest, 1<<62)), time.Millisecond))
		}
		return slices.Compact(backoff)
	case p.Steps != nil && len(p.Steps.Next) > 0:
		for _, millis := range p.Steps.Next[min(unusedSteps, len(p.Steps.Next)-1):] {
			backoff = append(backoff, toDuration(millis, time.Millisecond))
		}
	}
	return backoff
}

func groupDataOf(g backend.Group, paused bool) groupData {
	steps := slices.Repeat([]int64{g.Config.Backoff[0].Milliseconds()}, unusedSteps)
	for _, d := range g.Config.Backoff {
		steps = append(steps, d.Milliseconds())
	}
	return groupData{
		Name: g.Name, Retries: new(g.Config.MaxAttempts - 1), Orderly: new(g.Config.Order != mqtype.OrderNone), Consume: new(!paused),
		RetryPolicy: &retryPolicy{Type: "CUSTOMIZED", Steps: &retrySteps{steps}}, RetryQueues: 1, Broadcast: true, Notify: true,
	}
}

// groupTable describes all groups. One counts as paused if any of its subscriptions is.
func (c *conn) groupTable(ctx context.Context) (map[string]groupData, error) {
	groups, groupsErr := c.host.Groups(ctx)
	stats, err := c.host.Stats(ctx)
	paused, table := map[string]bool{}, map[string]groupData{}
	for _, s := range stats.Subscriptions {
		paused[s.ConsumerGroup] = paused[s.ConsumerGroup] || s.Paused
	}
	for _, g := range groups {
		table[g.Name] = groupDataOf(g, paused[g.Name])
	}
	return table, cmp.Or(groupsErr, err)
}

func (c *conn) listGroups(ctx context.Context, _ *request) (command, error) {
	table, err := c.groupTable(ctx)
	return command{body: toJSON(map[string]map[string]groupData{"subscriptionGroupTable": table})}, err
}

func (c *conn) groupConfig(ctx context.Context, r *request) (command, error) {
	g, err := c.group(ctx, r.Fields["group"])
	if err != nil {
		return command{}, err
	}
	table, err := c.groupTable(ctx)
	return command{body: toJSON(table[g.Name])}, err
}

func (c *conn) group(ctx context.Context, name string) (backend.Group, error) {
	g, err := c.host.Group(ctx, name)
	return g, asMissingGroup(err)
}

// asMissingGroup adds RocketMQ's code for a group that is not there.
func asMissingGroup(err error) error {
	if errors.Is(err, errs.ErrNotFound) {
		return codedError{codeNoGroup, err}
	}
	return err
}

// updateGroup also creates one.
func (c *conn) updateGroup(ctx context.Context, r *request) (command, error) {
	d, err := document[groupData](r)
	if err != nil {
		return command{}, err
	}
	old, err := c.host.Group(ctx, d.Name)
	if err != nil && !errors.Is(err, errs.ErrNotFound) {
		return command{}, err
	}
	cfg := mqtype.ConsumerGroupConfig{Backoff: d.RetryPolicy.backoff(), Order: cmp.Or(old.Config.Order, mqtype.OrderNone)}
	if d.Orderly != nil && !*d.Orderly {
		cfg.Order = mqtype.OrderNone
	} else if d.Orderly != nil && cfg.Order == mqtype.OrderNone {
		cfg.Order = mqtype.OrderByGroup
	}
	switch {
	case d.Consume != nil && !*d.Consume && len(old.Subscriptions) == 0:
		return command{}, errs.Invalid("group %.255q has no subscription that could be paused", d.Name)
	case d.Retries != nil && *d.Retries < 0:
		return command{}, errs.Invalid("retryMaxTimes is %d; it cannot be negative", *d.Retries)
	case d.Retries != nil:
		cfg.MaxAttempts = attemptsFor(*d.Retries)
	}
	g, err := c.host.DeclareGroup(ctx, d.Name, cfg)
	for _, sub := range g.Subscriptions {
		if d.Consume != nil {
			err = cmp.Or(err, c.host.SetPaused(ctx, g.Name, sub.Topic, !*d.Consume))
		}
	}
	return command{}, err
}

func (c *conn) deleteGroup(ctx context.Context, r *request) (command, error) {
	return command{}, unlessMissing(c.host.DeleteGroup(ctx, r.Fields["groupName"]))
}

func (c *conn) listSubscribers(ctx context.Context, r *request) (command, error) {
	names, err := c.host.Subscribers(ctx, r.text("topic"))
	return command{body: toJSON(map[string][]string{"groupList": names})}, cmp.Or(r.err, err)
}
