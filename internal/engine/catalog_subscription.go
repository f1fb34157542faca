package engine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// subscription ties a consumer group to a topic. It is the host of its delivery state.
type subscription struct {
	*delivery.State
	def     stored.Subscription
	engine  *Engine
	group   *group
	topic   *topic
	filters filterSet
	traffic *delivery.Traffic
	deleted bool

	members         []*member
	turn            int // the member to wake next
	alarm           alarm
	handovers       handovers
	pollers         signal               // raised when a pull consumer may find something
	committing      []*map[int]int64     // the offsets that commits have yet to reach, by queue
	uncommitted     *btree.BTreeG[*wait] // the waits for a pull subscription, by queue and offset; may be nil
	alerting        bool
	logs            logLimits
	unmatchedLogged bool
	leftAt          int64             // when a consumer last left
	reserved        bool              // for the push consumers of the last run
	lockExpiries    map[int]time.Time // for each of def.Locks
	peeked          bool              // Its only consumer peeks, so its messages do not count as consumed.
	queueState

	gate gate

	idleAlarm    alarm // evicts pull consumers
	absenceAlarm alarm // is set while it is absent
	evictionLog  lograte.Limit
	timeoutLog   lograte.Limit

	lingering bool // It is in the engine's list of that name.
}

func (cat *catalog) addSubscription(def stored.Subscription, g *group, t *topic, filters []filterVersion) *subscription {
	s := &subscription{def: def, engine: cat.engine, group: g, topic: t, traffic: t.trafficTo(g)}
	s.filters.set(filters)
	env := delivery.Env{Shared: &cat.shared, Log: t.log, Index: t.index, Limits: &g.limits, Host: s, Traffic: s.traffic}
	if !def.Broadcast {
		env.Resets = &s.def.Replay.Count
	}
	s.State = delivery.New(def.ID, s.policy(), env)
	s.alarm.ring = s.expire
	s.filters.alarm.ring = s.reviewFilters
	s.idleAlarm.ring = s.rebalance
	s.gate.closed = def.Gated
	if g.Config.DedupWindow > 0 { // See Definition.Twins.
		cat.noteLayout(&cat.layout.Routes)
	}
	cat.subscriptions[def.ID] = s
	g.subscriptions = append(g.subscriptions, s)
	t.subscriptions = append(t.subscriptions, s)
	return s
}

func (s *subscription) policy() delivery.Policy {
	cfg := s.group.Config
	return delivery.Policy{
		Group: s.group.ID, GroupName: s.group.Name, Filters: s.filters.inForce, Ended: s.endedFilters(),
		Order: cfg.Order, MaxAttempts: cfg.MaxAttempts, Backoff: cfg.Backoff, Jitter: cfg.Jitter, Resizes: s.topic.Resizes,
		Hold: cfg.OnExhausted == mqtype.HoldGroup && !s.def.Broadcast, DedupWindow: time.Duration(span(cfg.DedupWindow)),
		Trace: s.topic.Config.Trace,
	}
}

// reconfigure follows a change to the subscription's filter, group or topic.
func (s *subscription) reconfigure() {
	s.SetPolicy(s.policy())
	s.rebalance()
	s.changed()
	if s.checkReadable() != nil {
		for _, m := range s.members {
			m.consumer.wakeAll()
		}
	}
}

// halted reports whether the subscription delivers nothing for now.
func (s *subscription) halted() bool {
	return s.def.Paused || s.reserved || s.gate.closed && s.ordered() || s.topic.Config.Perm == mqtype.WriteOnly
}

// checkReadable returns why the topic refuses receives, or nil.
func (s *subscription) checkReadable() error {
	if s.topic.Config.Perm != mqtype.WriteOnly {
		return nil
	}
	return fmt.Errorf("%w: topic %q is write-only; change its Perm to receive from it", errs.ErrDenied, s.topic.Name)
}

func (s *subscription) saveDef() {
	stored.Save(s.engine.journal, s.def)
	s.MustSave()
}

func (s *subscription) expire() {
	s.Expire()
	s.changed()
}

// changed follows every change to the delivery state.
func (s *subscription) changed() {
	report := s.TakeReport()
	for _, f := range report.Failures {
		s.logFailure(f)
	}
	for _, ending := range report.Endings {
		s.endWait(ending)
	}
	if report.Revoked {
		s.engine.delivering.revocations.Add(1)
	}
	if report.Marked {
		s.engine.scheduleMarkExpiry()
	}
	if s.Dirty() || s.Unsaved() > 0 {
		s.saveSoon()
		s.topic.scheduleSweep()
	}
	s.topic.room.raise()
	s.engine.delivering.suspects.raise()
	s.engine.alarms.set(&s.alarm, s.NextEvent())
	s.group.notifyFreed(s)
	s.notify()
}

func (s *subscription) Now() clock.Instant { return s.engine.now() }

func (cat *catalog) findSubscription(groupName, topicName string) (*subscription, error) {
	g, err := cat.findGroup(groupName)
	if err != nil {
		return nil, err
	}
	t, err := cat.findTopic(topicName)
	if err != nil {
		return nil, err
	}
	if s := t.subscriptionOf(g); s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("subscription of group %q to topic %q %w", groupName, topicName, errs.ErrNotFound)
}

// loadSubscriptionMayUnlock is findSubscription, but may let go of the lock first to load what preview reads.
func (cat *catalog) loadSubscriptionMayUnlock(ctx context.Context, group, topic string, preview func(*subscription)) (*subscription, error) {
	err := cat.loadMayUnlock(ctx, func() {
		if s, err := cat.findSubscription(group, topic); err == nil {
			preview(s)
		}
	})
	if err != nil {
		return nil, err
	}
	return cat.findSubscription(group, topic)
}

// subscriptionOf returns a group's subscription, or nil. Topic and group may be nil too.
func (t *topic) subscriptionOf(g *group) *subscription {
	if t == nil {
		return nil
	}
	if i := slices.IndexFunc(t.subscriptions, func(s *subscription) bool { return s.group == g && !s.def.Broadcast }); i >= 0 {
		return t.subscriptions[i]
	}
	return nil
}

func (cat *catalog) Unsubscribe(ctx context.Context, group, topic string) error {
	return cat.change(ctx, func() error {
		s, err := cat.loadSubscriptionMayUnlock(ctx, group, topic, func(s *subscription) { s.Oldest() })
		if err == nil {
			s.unsubscribe()
		}
		return err
	})
}

// unsubscribe deletes the subscription from a topic that stays.
func (s *subscription) unsubscribe() {
	if s.Pending() > 0 || s.Cursor() < s.topic.log.Start().Seq {
		s.topic.log.ReviewKept()
	}
	if !s.def.Broadcast {
		s.RestartRetention()
	}
	var cursor uint64
	if s.def.Broadcast && !s.peeked {
		cursor = s.Cursor()
	}
	s.delete()
	s.topic.noteSubscribers(cursor)
	s.topic.scheduleSweep()
	s.topic.room.raise()
}

func (s *subscription) errDeleted() error {
	return fmt.Errorf("subscription of group %q to topic %q %w: it has been deleted", s.group.Name, s.topic.Name, errs.ErrNotFound)
}

func (s *subscription) delete() {
	e := s.engine
	for _, m := range slices.Clone(s.members) {
		m.leave()
		m.consumer.lost = s.errDeleted()
		m.consumer.wakeAll()
		if len(m.consumer.members) > 0 { // Otherwise its next call fails.
			e.log(slog.LevelWarn, "a consumer's subscription has been deleted, and it goes on with its others",
				"group", s.group.Name, "topic", s.topic.Name, "consumer", m.consumer.Name)
		}
	}
	s.failWaits()
	s.Destroy()
	s.deleted = true
	s.engine.delivering.revocations.Add(1)
	e.marks.DeleteOwner(s.def.ID)
	e.delivering.suspects.raise()
	e.alarms.cancel(&s.alarm)
	e.alarms.cancel(&s.idleAlarm)
	e.alarms.cancel(&s.absenceAlarm)
	e.alarms.cancel(&s.filters.alarm)
	e.journal.Delete(keys.Subscriptions.ID(s.def.ID))
	delete(e.catalog.subscriptions, s.def.ID)
	s.group.subscriptions = without(s.group.subscriptions, s)
	s.topic.subscriptions = without(s.topic.subscriptions, s)
	s.group.notifyFreed(s)
}
