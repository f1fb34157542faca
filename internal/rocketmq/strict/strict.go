// Package strict switches off what lets code pass on PocketMQ and fail on a real RocketMQ. It wraps a backend,
// and leaves to that whatever is invalid in both.
package strict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// RocketMQ's limits, where they are tighter than ours.
const (
	MaxBody         = 4 << 20
	MaxMessageGroup = 63
	MaxInvisible    = 12 * time.Hour

	maxDelay      = 24 * time.Hour
	minInvisible  = 10 * time.Second
	maxFirstCheck = time.Hour
	maxReceive    = 32

	maxPropertyBytes = 16 << 10
)

type profile struct {
	backend.Backend
	clock clock.Clock
	// cannotNack has the IDs of the open consumers that cannot report a failure.
	cannotNack *sync.Map
}

// Wrap returns b under the strict profile.
func Wrap(b backend.Backend, c clock.Clock) backend.Backend { return profile{b, c, new(sync.Map)} }

// Unwrap returns the backend below the profile, or b if that has none.
func Unwrap(b backend.Backend) backend.Backend {
	if p, ok := b.(profile); ok {
		return Unwrap(p.Backend)
	}
	return b
}

func (p profile) checkGroup(ctx context.Context, name string) error {
	_, err := p.Group(ctx, name)
	return cmp.Or(checkName("consumer group", name), undeclared(err))
}

func refuse(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: in RocketMQ, %s (strict profile)", kind, fmt.Sprintf(format, args...))
}

func (p profile) DeclareTopic(ctx context.Context, name string, cfg mqtype.TopicConfig) (backend.Topic, error) {
	if t, err := p.Topic(ctx, name); err == nil {
		cfg.Type = cmp.Or(cfg.Type, t.Config.Type)
	}
	cfg, err := topicConfig(name, cfg)
	if err := cmp.Or(checkName("topic", name), err); err != nil {
		return backend.Topic{}, err
	}
	return p.Backend.DeclareTopic(ctx, name, cfg)
}

func (p profile) ReplaceTopic(ctx context.Context, name string, version uint64, cfg mqtype.TopicConfig) (backend.Topic, bool, error) {
	cfg, err := topicConfig(name, cfg)
	if err != nil {
		return backend.Topic{}, false, err
	}
	return p.Backend.ReplaceTopic(ctx, name, version, cfg)
}

func topicConfig(name string, cfg mqtype.TopicConfig) (mqtype.TopicConfig, error) {
	if cfg.Type == mqtype.Mixed && !strings.HasPrefix(name, backend.DeadLetterPrefix) {
		return cfg, refuse(errs.ErrInvalid, "a topic has one type, so %q cannot be Mixed", name)
	}
	cfg.Type = cmp.Or(cfg.Type, mqtype.Normal)
	cfg.DedupWindow = -1
	return cfg, nil
}

func (p profile) DeclareGroup(ctx context.Context, name string, cfg mqtype.ConsumerGroupConfig) (backend.Group, error) {
	if g, err := p.Group(ctx, name); err == nil {
		cfg.Order = cmp.Or(cfg.Order, g.Config.Order)
	}
	cfg, err := groupConfig(cfg)
	if err := cmp.Or(checkName("consumer group", name), err); err != nil {
		return backend.Group{}, err
	}
	return p.Backend.DeclareGroup(ctx, name, cfg)
}

func (p profile) ReplaceGroup(ctx context.Context, name string, version uint64, cfg mqtype.ConsumerGroupConfig) (backend.Group, bool, error) {
	cfg, err := groupConfig(cfg)
	if err != nil {
		return backend.Group{}, false, err
	}
	return p.Backend.ReplaceGroup(ctx, name, version, cfg)
}

func groupConfig(cfg mqtype.ConsumerGroupConfig) (mqtype.ConsumerGroupConfig, error) {
	if cfg.OnExhausted == mqtype.HoldGroup {
		return cfg, refuse(errs.ErrInvalid, "a message group goes on after a dead letter, so there is no HoldGroup")
	}
	if cfg.RateLimit > 0 || cfg.TenantRateLimit > 0 || cfg.TenantConcurrency > 0 {
		return cfg, refuse(errs.ErrInvalid, "a group has no RateLimit, TenantRateLimit or TenantConcurrency")
	}
	cfg.Order = cmp.Or(cfg.Order, mqtype.OrderNone)
	cfg.DedupWindow = -1
	return cfg, nil
}

// checkTopic lets a group's own topics be read before they exist.
func (p profile) checkTopic(ctx context.Context, name string) error {
	if err := checkName("topic", name); err != nil {
		return err
	}
	if strings.HasPrefix(name, backend.DeadLetterPrefix) || strings.HasPrefix(name, backend.RetryPrefix) {
		return nil
	}
	_, err := p.Topic(ctx, name)
	return undeclared(err)
}

func (p profile) QueueCount(ctx context.Context, topic string) (int, error) {
	if err := p.checkTopic(ctx, topic); err != nil {
		return 0, err
	}
	return p.Backend.QueueCount(ctx, topic)
}

func undeclared(err error) error {
	if errors.Is(err, errs.ErrNotFound) {
		return refuse(err, "it has to be declared first")
	}
	return err
}

func (p profile) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	if err := p.checkMessages(ctx, messages); err != nil {
		return err
	}
	return p.Backend.Send(ctx, messages, results)
}

func (p profile) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (backend.PendingTx, error) {
	if len(messages) > 1 {
		return backend.PendingTx{}, refuse(errs.ErrInvalid, "a transaction has one message, not %d", len(messages))
	}
	if spec.FirstCheck > maxFirstCheck {
		return backend.PendingTx{}, refuse(errs.ErrInvalid, "the first check comes within %v, not %v", maxFirstCheck, spec.FirstCheck)
	}
	if err := cmp.Or(checkName("producer group", spec.Group), p.checkMessages(ctx, messages)); err != nil {
		return backend.PendingTx{}, err
	}
	return p.Backend.Prepare(ctx, spec, messages)
}

func (p profile) checkMessages(ctx context.Context, messages []backend.Outgoing) error {
	now, _ := p.clock.Read()
	for i := range messages {
		switch m := &messages[i]; {
		case m.Topic != messages[0].Topic:
			return refuse(errs.ErrInvalid, "a batch is for one topic")
		case len(m.Body) == 0:
			return refuse(errs.ErrInvalid, "a body cannot be empty")
		case len(m.Body) > MaxBody:
			return refuse(errs.ErrTooLarge, "a body has at most %d bytes", MaxBody)
		case len(m.Head.Field(record.Group)) > MaxMessageGroup:
			return refuse(errs.ErrTooLarge, "a message group has at most %d bytes", MaxMessageGroup)
		case m.Head.Has(record.DedupMode):
			return refuse(errs.ErrInvalid, "a message has no DedupMode")
		case m.Head.Has(record.Tenant):
			return refuse(errs.ErrInvalid, "a message has no Tenant")
		case m.Delay > maxDelay || m.DeliverAt > now+int64(maxDelay):
			return refuse(errs.ErrInvalid, "a delay is at most %v", maxDelay)
		}
		if err := checkProperties(messages[i].Head); err != nil {
			return err
		}
	}
	if len(messages) == 0 {
		return nil
	}
	t, err := p.Topic(ctx, messages[0].Topic)
	if err := cmp.Or(checkName("topic", messages[0].Topic), undeclared(err)); err != nil {
		return err
	}
	hasPriority := func(m backend.Outgoing) bool { return m.Head.Number(record.Priority) > 0 }
	if t.Config.Type != mqtype.Priority && slices.ContainsFunc(messages, hasPriority) {
		return refuse(ErrType, "a priority needs a topic of the type Priority, which %q is not", t.Name)
	}
	return nil
}

func (profile) DeclareSchedule(context.Context, string, backend.ScheduleConfig) (backend.Schedule, error) {
	return backend.Schedule{}, refuse(errs.ErrInvalid, "there are no schedules")
}

func (profile) Reschedule(context.Context, string, record.ID, int64) error {
	return refuse(errs.ErrInvalid, "a message cannot be rescheduled; recall it and send another")
}
