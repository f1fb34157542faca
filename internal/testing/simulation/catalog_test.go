package simulation

import (
	"time"

	"github.com/pocketmq/mq"
)

// configureTopic creates a topic, or changes one thing about it.
func (s *sim) configureTopic() {
	i := s.rng.IntN(len(topicNames))
	config := mq.TopicConfig{
		Type: mq.Mixed, Queues: 1 + s.rng.IntN(maxQueues), Shards: 1, Perm: mq.ReadWrite, Trace: s.oneIn(4),
		Retention: pick(s, time.Second, time.Minute, 72*time.Hour), DedupWindow: pick(s, 5*time.Second, time.Hour),
		MaxBytes: pick[int64](s, 0, 0, 3000, 8000), WhenFull: pick(s, mq.RejectWhenFull, mq.DropOldestWhenFull),
	}
	if i != droppingTopic {
		config.WhenFull = mq.RejectWhenFull
	}
	if i == agingTopic {
		config.MaxAge = pick(s, 10*time.Second, time.Hour)
	}
	if t := s.world().topics[i]; t != nil {
		changed := t.config
		switch s.rng.IntN(5) {
		case 0:
			changed.Retention, changed.DedupWindow = config.Retention, config.DedupWindow
		case 1:
			changed.MaxBytes, changed.WhenFull = config.MaxBytes, config.WhenFull
		case 2:
			changed.Perm = pick(s, mq.ReadOnly, mq.WriteOnly, mq.ReadWrite)
		default:
			changed.Queues = config.Queues
		}
		config = changed
		if t.config.Perm != mq.ReadWrite {
			config.Perm = mq.ReadWrite
		}
	}
	s.setTopic(i, config)
}

func (s *sim) setTopic(i int, config mq.TopicConfig) {
	var err error
	if s.world().topics[i] == nil {
		_, err = s.broker.DeclareTopic(s.ctx, topicNames[i], &config)
	} else {
		_, err = s.broker.UpdateTopic(s.ctx, topicNames[i], func(c *mq.TopicConfig) { *c = config })
	}
	s.check(err)
	s.reached(confirmed)
	s.logf("configure %s: %+v", topicNames[i], config)
	serial := s.nextSerial()
	s.expect(func(m *model) {
		if m.topics[i] == nil {
			m.topics[i] = &topic{serial: serial, config: config, keys: map[string]mark{}, recalled: map[*message]instant{}, replaced: map[*message]instant{}}
		}
		t := m.topics[i]
		if t.config.Queues != config.Queues {
			t.era++
		}
		t.config = config
	})
}

// configureGroup creates a group, or changes its retries.
func (s *sim) configureGroup() {
	i, serial := s.rng.IntN(len(groupNames)), s.nextSerial()
	config := mq.ConsumerGroupConfig{
		Order: pick(s, mq.OrderByGroup, mq.OrderByGroup, mq.OrderByQueue, mq.OrderNone), OnExhausted: pick(s, mq.ContinueGroup, mq.HoldGroup),
		DedupWindow: pick(s, 0, 0, 5*time.Second, time.Hour),
	}
	if g := s.world().groups[i]; g != nil {
		config = g.config
	}
	config.MaxAttempts = pick(s, 1, 2, 3, 5)
	config.Backoff = []time.Duration{s.span(), s.span()}
	if s.classed {
		config.TenantConcurrency = pick(s, -1, -1, 1, 3)
	}
	_, err := s.broker.DeclareConsumerGroup(s.ctx, groupNames[i], &config)
	s.check(err)
	s.reached(confirmed)
	s.logf("configure %s: %+v", groupNames[i], config)
	config.TenantConcurrency = max(config.TenantConcurrency, 0)
	s.expect(func(m *model) {
		if m.groups[i] == nil {
			m.groups[i] = &group{serial: serial}
		}
		m.groups[i].config = config
	})
}

func (s *sim) subscribe() {
	sub := subscription{
		serial: s.nextSerial(), topic: s.pickTopic(), group: s.rng.IntN(len(groupNames)),
		filter: pick(s, 0, s.rng.IntN(len(filters))), pull: s.oneIn(5),
	}
	if t := s.world().topics[sub.topic]; t == nil || t.subs[sub.group] != nil || s.world().groups[sub.group] == nil {
		return
	}
	spec, start := sub.spec(), s.pickPosition(sub.topic, false)
	spec.Start = start.Position
	if sub.pull {
		c, err := s.broker.NewPullConsumer(s.ctx, groupNames[sub.group], spec, nil)
		s.check(err)
		s.pull[sub.String()] = &puller{PullConsumer: c}
	} else {
		c, err := s.broker.NewSimpleConsumer(s.ctx, groupNames[sub.group], spec, nil)
		s.check(err)
		s.simple[sub.String()] = c
	}
	s.reached(confirmed)
	s.logf("subscribe %v from %v, filter %q, pull: %v", &sub, start, spec.Filter, sub.pull)
	s.expect(func(m *model) {
		own, t := sub, m.topics[sub.topic]
		own.acked = map[string]mark{}
		own.progress = make([]progress, len(t.entries))
		t.subs[sub.group] = &own
		own.committed = map[*message]bool{}
		m.move(&own, start)
	})
}

// deleteSomething deletes a subscription, or its topic or group.
func (s *sim) deleteSomething() {
	sub := s.pickSubscription(nil)
	if sub == nil {
		return
	}
	wholeTopic := s.oneIn(4)
	wholeGroup := !wholeTopic && s.oneIn(3)
	switch {
	case wholeTopic:
		for _, other := range s.world().topics[sub.topic].subscriptions() { // They would subscribe to the next of its name.
			if c := s.simple[other.String()]; c != nil {
				s.check(c.Close())
			}
			if c := s.pull[other.String()]; c != nil {
				s.check(c.Close())
			}
		}
		s.check(s.broker.DeleteTopic(s.ctx, topicNames[sub.topic]))
	case wholeGroup:
		s.check(s.broker.DeleteConsumerGroup(s.ctx, groupNames[sub.group]))
	default:
		s.check(s.broker.Unsubscribe(s.ctx, groupNames[sub.group], topicNames[sub.topic]))
	}
	s.reached(confirmed)
	s.logf("delete %v, with its topic: %v, with its group: %v", sub, wholeTopic, wholeGroup)
	s.expect(func(m *model) {
		for _, other := range m.subscriptions() {
			if (other.topic == sub.topic || wholeGroup) && (other.group == sub.group || wholeTopic) {
				m.topics[other.topic].subs[other.group] = nil
				delete(s.simple, other.String())
				delete(s.pull, other.String())
			}
		}
		if wholeTopic {
			m.topics[sub.topic] = nil
			m.dropHalves(sub.topic)
		} else if wholeGroup {
			m.groups[sub.group] = nil
		}
	})
}
