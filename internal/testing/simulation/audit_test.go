package simulation

import (
	"reflect"
	"slices"

	"github.com/pocketmq/mq"
)

// An audit compares all that the broker can show with the model. It follows each restart, but only some other
// steps, because looking makes the broker store progress that a crash should get the chance to lose.
func (s *sim) audit() {
	s.auditCatalog()
	s.auditTimers()
	s.auditSchedule()
	s.auditTransactions()
	s.auditStatuses()
	s.auditBacklogs()
}

func (s *sim) auditCatalog() {
	topics, err := s.broker.Topics(s.ctx)
	s.check(err)
	groups, err := s.broker.ConsumerGroups(s.ctx)
	s.check(err)
	s.expect(func(m *model) {
		for i, t := range m.topics {
			j := slices.IndexFunc(topics, func(shown mq.Topic) bool { return shown.Name == topicNames[i] })
			must((j >= 0) == (t != nil), "topic %s exists: %v", topicNames[i], j >= 0)
			if t == nil {
				continue
			}
			must(topics[j].Config == t.config, "topic %s has %+v, not %+v", topicNames[i], &topics[j].Config, &t.config)
			for _, q := range topics[j].Queues {
				gap := q.NextOffset - t.next[q.ID]
				must(gap >= 0 && gap <= t.unseen, "queue %d of %s goes on at %d, not %d", q.ID, topicNames[i], q.NextOffset, t.next[q.ID])
			}
		}
		for i, g := range m.groups {
			j := slices.IndexFunc(groups, func(shown mq.ConsumerGroup) bool { return shown.Name == groupNames[i] })
			must((j >= 0) == (g != nil), "group %s exists: %v", groupNames[i], j >= 0)
			if g == nil {
				continue
			}
			must(reflect.DeepEqual(&groups[j].Config, &g.config), "group %s has %+v, not %+v", groupNames[i], &groups[j].Config, &g.config)
			for _, shown := range groups[j].Subscriptions {
				t := m.topics[slices.Index(topicNames[:], shown.Topic)]
				must(t != nil && t.subs[i] != nil && filters[t.subs[i].filter].IsSQL() == shown.Filter.IsSQL() &&
					filters[t.subs[i].filter].String() == shown.Filter.String(), "group %s should not have %+v", groupNames[i], shown)
			}
		}
	})
}

func (s *sim) auditTimers() {
	for i, name := range topicNames {
		seen := s.sightAll(s.broker.Browse(s.ctx, name, &mq.BrowseOptions{Delayed: true}))
		s.expect(func(m *model) {
			if t := m.topics[i]; t != nil {
				same := slices.EqualFunc(seen, t.timers, func(r sighting, tm timer) bool { return r.message == tm.message })
				must(same, "topic %s delays %v, not %v", name, seen, t.timers)
			}
		})
		for _, r := range seen {
			statuses, err := s.broker.Status(s.ctx, name, r.id)
			s.check(err)
			for _, status := range statuses {
				s.expect(func(m *model) {
					t := m.topics[i]
					due := t.timers[t.timerOf(r.message)].due
					must(status.State == mq.StateFiltered || status.Until.Equal(s.wallAt(due)), "%v is %+v, and due at %v", r.message, status, due)
				})
			}
		}
	}
}

func (s *sim) auditStatuses() {
	for i, name := range topicNames {
		statuses := make([][]mq.MessageStatus, len(s.shown[i]))
		for j, r := range s.shown[i] {
			var err error
			statuses[j], err = s.broker.Status(s.ctx, name, r.id)
			s.check(err)
			for _, status := range statuses[j] {
				if status.State >= mq.StateCommitted && s.oneIn(4) {
					s.auditResult(r.message, status)
				}
			}
		}
		s.expect(func(m *model) {
			for j, r := range s.shown[i] {
				for _, status := range statuses[j] {
					sub := m.topics[i].subs[slices.Index(groupNames[:], status.ConsumerGroup)]
					if sub == nil || !s.allows(m.standing(sub, r.message), status) {
						forbid("%v is %+v at %v, and should be %+v", r.message, status, m.now, m.standing(sub, r.message))
					}
					m.matchEnding(sub, r.message, status.State)
				}
			}
		})
	}
}

// matchEnding checks that committed means acked, and the reverse.
func (m *model) matchEnding(sub *subscription, msg *message, state mq.MessageState) {
	lately, ever := sub.committed[msg]
	must(state != mq.StateCommitted || ever, "%v is committed in %v, but was never acked", msg, sub)
	must(!lately || !slices.Contains([]mq.MessageState{mq.StateFiltered, mq.StateDiscarded, mq.StateSkipped, mq.StateCancelled}, state), "%v was acked in %v, but is %v", msg, sub, state)
}

// standing returns the progress of a message's first unfinished entry. A redrive may have given it several.
func (m *model) standing(sub *subscription, msg *message) progress {
	if sub != nil {
		for i, p := range sub.progress {
			if p.state != done && m.topics[sub.topic].entries[i].message == msg {
				return p
			}
		}
	}
	return progress{}
}

func (s *sim) allows(p progress, status mq.MessageStatus) bool {
	switch state := status.State; {
	case p.skippable:
		return true
	case p.state == done:
		return slices.Contains([]mq.MessageState{mq.StateCommitted, mq.StateFiltered, mq.StateDeadLettered, mq.StateDiscarded, mq.StateSkipped, mq.StateCancelled}, state)
	case status.Attempts != p.attempts:
		return false
	case p.state == held:
		return state == mq.StateDeadLettered
	case p.state == leased:
		return state == mq.StateInFlight && status.Until.Equal(s.wallAt(p.due))
	case p.due > s.now():
		return (state == mq.StateRetrying || state == mq.StateBlocked) && status.Until.Equal(s.wallAt(p.due))
	default:
		return state == mq.StateReady || state == mq.StateBlocked
	}
}

func (s *sim) auditBacklogs() {
	stats, err := s.broker.Stats(s.ctx)
	s.check(err)
	s.expect(func(m *model) {
		must(len(stats.Subscriptions) == len(m.subscriptions()), "there are %d subscriptions", len(stats.Subscriptions))
		for _, shown := range stats.Topics {
			if i := slices.Index(topicNames[:], shown.Name); i >= 0 {
				must(shown.Stored+shown.Cancelled == int64(len(m.topics[i].entries)), "%d messages have entered %s, not %d", shown.Stored, shown.Name, len(m.topics[i].entries))
				must(shown.Messages == int64(len(s.shown[i])), "%s counts %d messages, and shows %d", shown.Name, shown.Messages, len(s.shown[i]))
			}
		}
		for i := range stats.Subscriptions {
			shown := &stats.Subscriptions[i]
			m.matchBacklog(m.topics[slices.Index(topicNames[:], shown.Topic)].subs[slices.Index(groupNames[:], shown.ConsumerGroup)], shown)
		}
	})
}

func (m *model) matchBacklog(sub *subscription, shown *mq.SubscriptionStats) {
	var want struct{ Unfinished, Skippable, InFlight, Waiting, Held int64 }
	for _, p := range sub.progress {
		switch {
		case p.state == done:
			continue
		case p.state == held:
			want.Held++
			continue
		case p.skippable:
			want.Skippable++
			if p.due > m.now { // A redriven copy that a reset of another queue has left alone.
				want.Waiting++
			}
		case p.state == leased:
			want.InFlight++
		case p.due > m.now:
			want.Waiting++
		}
		want.Unfinished++
	}
	b := shown.Backlog
	skipped := want.Unfinished - b.Ready - b.InFlight - b.Retrying
	if skipped < 0 || skipped > want.Skippable || b.InFlight != want.InFlight || b.Retrying > want.Waiting ||
		shown.Held != want.Held || shown.Paused != sub.paused || shown.Pull != sub.pull {
		forbid("a subscription has %+v, and should have %+v, paused: %v", *shown, want, sub.paused)
	}
}
