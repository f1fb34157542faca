package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// nameLocks lets one call at a time create, delete or move what has a name.
type nameLocks struct {
	mu   sync.Mutex
	held map[string]chan struct{} // each is closed when its name is let go
}

// with calls f while it has the names.
func (l *nameLocks) with(ctx context.Context, names []string, f func() error) error {
	for wait := l.take(names); wait != nil; wait = l.take(names) {
		select {
		case <-wait:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, name := range names {
			close(l.held[name])
			delete(l.held, name)
		}
	}()
	return f()
}

// take takes all of the names, which are distinct, or returns what to wait for.
func (l *nameLocks) take(names []string) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range names {
		if wait := l.held[name]; wait != nil {
			return wait
		}
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	for _, name := range names {
		l.held[name] = make(chan struct{})
	}
	return nil
}

// lacks reports whether the engine lacks a topic or schedule with a valid name.
func (h *Host) lacks(ctx context.Context, name string) bool {
	var err error
	if schedule, ok := strings.CutPrefix(name, backend.SchedulePrefix); ok {
		_, err = h.StopSchedule(ctx, schedule, backend.NoShard)
	} else {
		_, err = h.Topic(ctx, name)
	}
	return errors.Is(err, errs.ErrNotFound)
}

// missing returns those of some topics that a call would have to create here.
func (h *Host) missing(ctx context.Context, topics []string) []string {
	return slices.DeleteFunc(slices.Clone(topics), func(name string) bool {
		return backend.IsEverywhere(name) || rules.CheckTopicName(name) != nil || !h.lacks(ctx, name)
	})
}

func topicsOf(messages []backend.Outgoing) (topics []string) {
	for i := range messages {
		if i == 0 || messages[i].Topic != messages[i-1].Topic {
			topics = append(topics, messages[i].Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// creating calls op, and lets it create those of the topics that are missing.
func (h *Host) creating(ctx context.Context, topics []string, op func() error) error {
	if !h.sharded() {
		return op()
	}
	missing := h.missing(ctx, topics)
	if len(missing) == 0 {
		return op()
	}
	created := false
	err := h.names.with(ctx, missing, func() error {
		missing = h.missing(ctx, missing)
		created = len(missing) == 0 // Another call has.
		if created {
			return nil
		}
		return h.reserving(ctx, missing, op)
	})
	if created {
		return op()
	}
	return err
}

// reserving claims names whose locks the caller has, and calls op while the engine may use them.
func (h *Host) reserving(ctx context.Context, names []string, op func() error) error {
	if len(names) == 0 {
		return op()
	}
	name := names[0]
	holder, err := h.claim(ctx, name, h.cfg.Shard)
	switch {
	case errors.Is(err, errs.ErrOutcomeUnknown): // The claim may stand, but the caller's own work has not begun.
		return fmt.Errorf("%w: shard 0, which has to record the name %q, does not answer: %s", errs.ErrUnavailable, name, err.Error())
	case err != nil:
		return directory.OnShard(0, err)
	case holder.Shard != h.cfg.Shard:
		return fmt.Errorf("%q: %w", name, errs.ErrMoved)
	}
	defer h.reviewName(name)
	if err := h.Reserve(ctx, name, true); err != nil {
		return err
	}
	defer func() { _ = h.Reserve(h.life, name, false) }() // It fails only if the engine has stopped.
	return h.reserving(ctx, names[1:], op)
}

func (h *Host) claim(ctx context.Context, name string, to int) (backend.Holder, error) {
	return h.shard(0).Claim(ctx, backend.NameClaim{Name: name, From: h.cfg.Shard, To: to})
}

// reviewName frees a name that the engine does not use. Otherwise it claims it once more, which tells the routers that its topic
// is there. If this fails, the name stays with the shard, which is harmless.
func (h *Host) reviewName(name string) {
	ctx := h.detached(directory.Brief)
	holder, err := h.claim(ctx, name, h.cfg.Shard)
	if err != nil || holder.Shard != h.cfg.Shard || !h.lacks(ctx, name) || h.Fence(ctx) != nil {
		return
	}
	// A later leader that has created it since the fence has also claimed it, and so changed the serial.
	_, _ = h.shard(0).Claim(ctx, backend.NameClaim{Name: name, From: h.cfg.Shard, To: backend.NoShard, Serial: holder.Serial})
}

func (h *Host) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (id backend.ConsumerID, err error) {
	err = h.subscribing(ctx, spec.Group, first, func() error {
		id, err = h.Part.OpenConsumer(ctx, spec, first)
		return err
	})
	return id, err
}

func (h *Host) Subscribe(ctx context.Context, c backend.ConsumerID, sub backend.Subscription) error {
	return h.creating(ctx, []string{sub.Topic}, func() error { return h.Part.Subscribe(ctx, c, sub) })
}

func (h *Host) SubscribeGroup(ctx context.Context, group string, sub backend.Subscription) error {
	return h.subscribing(ctx, group, sub, func() error { return h.Part.SubscribeGroup(ctx, group, sub) })
}

// subscribing is creating for a call that may create a group too.
func (h *Host) subscribing(ctx context.Context, group string, sub backend.Subscription, op func() error) error {
	isNew := false
	if h.cfg.Shard > 0 {
		_, err := h.Group(ctx, group)
		isNew = errors.Is(err, errs.ErrNotFound)
	}
	err := h.creating(ctx, []string{sub.Topic}, op)
	if err == nil && isNew {
		h.register(group)
	}
	return err
}

// QueueCount answers for a topic that does not exist as one broker would.
func (h *Host) QueueCount(ctx context.Context, topic string) (int, error) {
	n, err := h.Part.QueueCount(ctx, topic)
	if !directory.Moved(err) {
		return n, err
	}
	if t, failure := h.dir.Fetch(ctx, topic); failure != nil || t.Exists {
		return 0, cmp.Or(failure, err)
	}
	if h.cfg.RequireTopics {
		return 0, rules.Undeclared(topic)
	}
	return rules.TopicDefaults(topic).Queues, nil
}
