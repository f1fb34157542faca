package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// subscriptionDef is the stored definition of a subscription.
type subscriptionDef struct {
	ID     keys.ID          `json:"ID"`
	Group  keys.ID          `json:"Group"`
	Topic  keys.ID          `json:"Topic"`
	Filter backend.Filter   `json:"Filter"`
	Start  backend.Position `json:"Start"`
	// Versions is set while there are several filters. Filter is then the newest in force.
	Versions []filterVersion `json:"Versions,omitempty"`
	// Segments and Replay tell how the messages behind the subscription's position were passed.
	Segments []segment `json:"Segments,omitempty"`
	Replay   replay    `json:"Replay,omitzero"`
	// A broadcast subscription belongs to one consumer. Without a ResumeKey, it is stored only so that
	// it can be cleared away after a crash.
	Pull      bool   `json:"Pull,omitempty"`
	Broadcast bool   `json:"Broadcast,omitempty"`
	Paused    bool   `json:"Paused,omitempty"`
	ResumeKey string `json:"ResumeKey,omitempty"`
	// Pushers counts the open push consumers, if the engine has a ReclaimTime.
	Pushers int `json:"Pushers,omitempty"`
}

// subscription ties a consumer group to a topic. It is the host of its delivery state.
type subscription struct {
	*delivery.State
	def     subscriptionDef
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
	pollers         signal           // raised when a pull consumer may find something
	committing      []*map[int]int64 // the offsets that commits have yet to reach, by queue
	alerting        bool
	trouble         troubleLog
	unmatchedLogged bool
	leftAt          int64 // when a consumer last left
	reserved        bool  // for the push consumers of the last run
	readerState

	idleAlarm    alarm // evicts pull consumers
	absenceAlarm alarm // is set while it is absent
	evictionLog  lograte.Limit
	timeoutLog   lograte.Limit

	unsaved, lingering bool           // it is in the engine's list of that name
	savedIn            journal.Ticket // the last batch that holds a change to it
}

func compile(f backend.Filter) (filter.Filter, error) {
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

func (e *Engine) addSubscription(def subscriptionDef, g *group, t *topic, filters []filterVersion) *subscription {
	s := &subscription{def: def, engine: e, group: g, topic: t, traffic: t.trafficTo(g)}
	s.filters.set(filters)
	s.State = delivery.New(def.ID, s.policy(), delivery.Env{Journal: e.journal, Log: t.log, Host: s, Watch: &e.watch, Pool: &e.entries, Marks: e.marks, Clock: &e.steady.History, Traffic: s.traffic})
	s.alarm.ring, s.filters.alarm.ring = s.expire, s.reviewFilters
	s.idleAlarm.ring = s.rebalance
	e.subscriptions[def.ID] = s
	g.subscriptions, t.subscriptions = append(g.subscriptions, s), append(t.subscriptions, s)
	return s
}

func (s *subscription) policy() delivery.Policy {
	cfg := s.group.Config
	return delivery.Policy{
		Group: s.group.ID, Filters: s.filters.inForce, Ended: s.endedFilters(),
		Order: cfg.Order, MaxAttempts: cfg.MaxAttempts, Backoff: cfg.Backoff, Resizes: s.topic.Resizes,
		Hold: cfg.OnExhausted == mqtype.HoldGroup && !s.def.Broadcast, DedupWindow: time.Duration(span(cfg.DedupWindow)),
		Trace: s.topic.Config.Trace,
	}
}

// reconfigure follows a change to the subscription's filter, group or topic.
func (s *subscription) reconfigure() {
	s.SetPolicy(s.policy())
	s.rebalance()
	s.changed()
	if s.denial() != nil {
		for _, m := range s.members {
			m.consumer.wakeAll()
		}
	}
}

// halted reports whether the subscription delivers nothing for now.
func (s *subscription) halted() bool {
	return s.def.Paused || s.reserved || s.topic.Config.Perm == mqtype.WriteOnly
}

// denial returns why the topic refuses receives, or nil.
func (s *subscription) denial() error {
	if s.topic.Config.Perm != mqtype.WriteOnly {
		return nil
	}
	return fmt.Errorf("%w: topic %q is write-only; change its Perm to receive from it", errs.ErrDenied, s.topic.Name)
}

func (s *subscription) saveDef() {
	save(s.engine, keys.Subscriptions.ID(s.def.ID), s.def)
	s.MustSave()
}

func (s *subscription) expire() {
	s.Expire()
	s.changed()
}

// changed follows every change to the delivery state.
func (s *subscription) changed() {
	if s.unsaved || s.Unsaved() > 0 {
		s.saveSoon()
		s.topic.stir()
	}
	s.topic.room.raise()
	s.engine.suspects.raise()
	s.engine.alarms.set(&s.alarm, s.NextEvent())
	s.notify()
}

func (s *subscription) Now() int64 { return s.engine.now().Steady }

// NewToken implements delivery.Host. Tokens start at random in each run, and are never zero.
func (s *subscription) NewToken() uint64 {
	s.engine.token = max(s.engine.token+1, 1)
	return s.engine.token
}

func (e *Engine) findSubscription(groupName, topicName string) (*subscription, error) {
	g, err := e.findGroup(groupName)
	if err != nil {
		return nil, err
	}
	t, err := e.findTopic(topicName)
	if err != nil {
		return nil, err
	}
	if s := t.subscriptionOf(g); s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("subscription of group %q to topic %q %w", groupName, topicName, errs.ErrNotFound)
}

// loadSubscription is findSubscription, but may let go of the lock first to load what preview reads.
func (e *Engine) loadSubscription(ctx context.Context, group, topic string, preview func(*subscription)) (*subscription, error) {
	err := e.load(ctx, func() {
		if s, err := e.findSubscription(group, topic); err == nil {
			preview(s)
		}
	})
	if err != nil {
		return nil, err
	}
	return e.findSubscription(group, topic)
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

func (e *Engine) Unsubscribe(ctx context.Context, group, topic string) error {
	return e.change(ctx, func() error {
		s, err := e.loadSubscription(ctx, group, topic, func(s *subscription) { s.Oldest() })
		if err == nil {
			s.unsubscribe()
		}
		return err
	})
}

// unsubscribe deletes the subscription from a topic that stays.
func (s *subscription) unsubscribe() {
	if s.Pending() > 0 || s.Cursor() < s.topic.log.Start().Seq {
		s.topic.log.Abandoned()
	}
	if !s.def.Broadcast {
		s.Abandon()
	}
	var cursor uint64
	if s.def.Broadcast {
		cursor = s.Cursor()
	}
	s.delete()
	s.topic.noteSubscribers(cursor)
	s.topic.stir()
	s.topic.room.raise()
}

func (s *subscription) delete() {
	e := s.engine
	for _, m := range slices.Clone(s.members) {
		m.leave()
		m.consumer.lost = fmt.Errorf("subscription of group %q to topic %q %w: it has been deleted", s.group.Name, s.topic.Name, errs.ErrNotFound)
		m.consumer.wakeAll()
		if len(m.consumer.members) > 0 { // Otherwise its next call fails.
			e.log(slog.LevelWarn, "a consumer's subscription has been deleted, and it goes on with its others",
				"group", s.group.Name, "topic", s.topic.Name, "consumer", m.consumer.Name)
		}
	}
	s.Destroy()
	s.deleted = true
	e.marks.DeleteOwner(s.def.ID)
	e.suspects.raise()
	e.alarms.cancel(&s.alarm)
	e.alarms.cancel(&s.idleAlarm)
	e.alarms.cancel(&s.absenceAlarm)
	e.alarms.cancel(&s.filters.alarm)
	e.journal.Delete(keys.Subscriptions.ID(s.def.ID))
	delete(e.subscriptions, s.def.ID)
	s.group.subscriptions, s.topic.subscriptions = without(s.group.subscriptions, s), without(s.topic.subscriptions, s)
}

// without searches from the end, so that a long list can be taken apart from there.
func without[T comparable](list []T, item T) []T {
	for i, other := range slices.Backward(list) {
		if other == item {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}
