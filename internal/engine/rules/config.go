package rules

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

// TopicDefaults returns the configuration of a topic that its first use creates.
func TopicDefaults(name string) mqtype.TopicConfig {
	cfg := mqtype.TopicConfig{
		Type: mqtype.Mixed, Queues: 4, Shards: 1, Retention: 72 * time.Hour,
		WhenFull: mqtype.RejectWhenFull, Perm: mqtype.ReadWrite, DedupWindow: 24 * time.Hour,
	}
	if IsDeadLetterTopic(name) || IsRetryTopic(name) {
		cfg.Queues = 1
	}
	return cfg
}

// ResolveTopic fills cfg's zero fields from base, and checks the result.
func ResolveTopic(cfg, base mqtype.TopicConfig) (mqtype.TopicConfig, error) {
	cfg = mqtype.TopicConfig{
		Type:        cmp.Or(cfg.Type, base.Type),
		Queues:      cmp.Or(cfg.Queues, base.Queues),
		Shards:      cmp.Or(cfg.Shards, base.Shards, 1),
		Retention:   cmp.Or(cfg.Retention, base.Retention),
		MaxAge:      max(cmp.Or(cfg.MaxAge, base.MaxAge), 0),
		MaxBytes:    max(cmp.Or(cfg.MaxBytes, base.MaxBytes), 0),
		WhenFull:    cmp.Or(cfg.WhenFull, base.WhenFull),
		Perm:        cmp.Or(cfg.Perm, base.Perm),
		DedupWindow: cmp.Or(cfg.DedupWindow, base.DedupWindow),
		Trace:       cfg.Trace || base.Trace,
	}
	if cfg.Queues < 1 || cfg.Queues > topiclog.MaxQueues {
		return cfg, errs.Invalid("Queues is %d; a topic has 1 to %d", cfg.Queues, topiclog.MaxQueues)
	}
	if cfg.Shards < 1 || cfg.Shards > backend.MaxShards {
		return cfg, errs.Invalid("Shards is %d; a topic has 1 to %d", cfg.Shards, backend.MaxShards)
	}
	return cfg, cmp.Or(
		CheckQueueTotal(cfg.Queues, cfg.Shards),
		CheckEnum("Type", cfg.Type, mqtype.Priority),
		CheckEnum("WhenFull", cfg.WhenFull, mqtype.DropOldestWhenFull),
		CheckEnum("Perm", cfg.Perm, mqtype.WriteOnly),
	)
}

// CheckQueueTotal checks the number of queues that a topic would have on all of its shards.
func CheckQueueTotal(queues, shards int) error {
	if queues*shards > topiclog.MaxQueues {
		return errs.Invalid("%d Shards with %d Queues each are more than the %d queues that a topic may have", shards, queues, topiclog.MaxQueues)
	}
	return nil
}

// GroupDefaults has RocketMQ's retry ladder. Its Backoff is shared, and never changed.
var GroupDefaults = mqtype.ConsumerGroupConfig{
	MaxAttempts: 17,
	Backoff: []time.Duration{
		10 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute,
		5 * time.Minute, 6 * time.Minute, 7 * time.Minute, 8 * time.Minute, 9 * time.Minute, 10 * time.Minute,
		20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour,
	},
	Order:       mqtype.OrderByGroup,
	OnExhausted: mqtype.ContinueGroup,
}

// ResolveGroup fills cfg's zero fields from base, and checks the result.
func ResolveGroup(cfg, base mqtype.ConsumerGroupConfig) (mqtype.ConsumerGroupConfig, error) {
	backoff := slices.Clone(cfg.Backoff)
	if len(backoff) == 0 {
		backoff = base.Backoff
	}
	cfg = mqtype.ConsumerGroupConfig{
		MaxAttempts: cmp.Or(cfg.MaxAttempts, base.MaxAttempts),
		Backoff:     backoff,
		Order:       cmp.Or(cfg.Order, base.Order),
		OnExhausted: cmp.Or(cfg.OnExhausted, base.OnExhausted),
		DedupWindow: max(cmp.Or(cfg.DedupWindow, base.DedupWindow), 0),

		RateLimit:         max(cmp.Or(cfg.RateLimit, base.RateLimit), 0),
		TenantRateLimit:   max(cmp.Or(cfg.TenantRateLimit, base.TenantRateLimit), 0),
		TenantConcurrency: max(cmp.Or(cfg.TenantConcurrency, base.TenantConcurrency), 0),
		Jitter:            max(cmp.Or(cfg.Jitter, base.Jitter), 0),
	}
	switch {
	case cfg.Jitter > 1 || math.IsNaN(cfg.Jitter):
		return cfg, errs.Invalid("Jitter is %v; it is a share from 0 to 1, such as 0.2", cfg.Jitter)
	case cfg.MaxAttempts < 1:
		return cfg, errs.Invalid("MaxAttempts is %d; it must be at least 1", cfg.MaxAttempts)
	case len(backoff) > maxBackoffSteps:
		return cfg, tooLarge("Backoff", len(backoff), maxBackoffSteps, "entries")
	}
	return cfg, cmp.Or(
		CheckEnum("Order", cfg.Order, mqtype.OrderNone),
		CheckEnum("OnExhausted", cfg.OnExhausted, mqtype.HoldGroup),
		CheckDuration("a Backoff entry", slices.Min(backoff)),
		CheckDuration("a Backoff entry", slices.Max(backoff)),
		checkRate("RateLimit", cfg.RateLimit),
		checkRate("TenantRateLimit", cfg.TenantRateLimit),
	)
}

func checkRate(name string, perSecond float64) error {
	const lowest, highest = 1e-9, 1e9
	if perSecond == 0 || lowest <= perSecond && perSecond <= highest {
		return nil
	}
	return errs.Invalid("%s is %v; it must be from %v to %v deliveries a second", name, perSecond, lowest, highest)
}

// Compile parses a filter.
func Compile(f backend.Filter) (filter.Filter, error) {
	parse := filter.Tags
	if f.SQL {
		parse = filter.SQL
	}
	compiled, err := parse(f.Expr)
	switch {
	case err == nil && !utf8.ValidString(f.Expr):
		return compiled, errs.Invalid("the filter %.64q is not valid UTF-8", f.Expr)
	case errors.Is(err, filter.ErrTooLarge):
		return compiled, fmt.Errorf("%w: %w", errs.ErrTooLarge, err)
	case err != nil:
		return compiled, fmt.Errorf("%w: %w", errs.ErrInvalid, err)
	}
	return compiled, nil
}

// CheckTxSpec checks a transaction with a number of messages.
func CheckTxSpec(spec backend.TxSpec, messages int) error {
	switch {
	case messages == 0:
		return errs.Invalid("a transaction needs at least one message")
	case spec.MaxChecks < 1:
		return errs.Invalid("MaxChecks is %d; it must be at least 1", spec.MaxChecks)
	}
	return cmp.Or(checkName("TxGroup", spec.Group, maxShortKey), CheckDuration("FirstCheck", spec.FirstCheck), CheckDuration("CheckInterval", spec.CheckInterval))
}

// CheckReceive checks a simple consumer's request.
func CheckReceive(req backend.ReceiveRequest) error {
	if req.Max < 1 || req.PerGroup < 1 {
		return errs.Invalid("Max is %d and PerGroup is %d; neither may be negative", req.Max, req.PerGroup)
	}
	return CheckDuration("Invisible", req.Invisible)
}

// CheckResumeKey checks that a consumer may have its ResumeKey, if any.
func CheckResumeKey(spec backend.ConsumerSpec) error {
	if spec.ResumeKey == "" {
		return nil
	}
	if spec.Kind != backend.Push || !spec.Broadcast {
		return errs.Invalid("only a push consumer that broadcasts may have a resume key")
	}
	return checkName("resume key", spec.ResumeKey, maxShortKey)
}
