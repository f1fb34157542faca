package simulation

import "github.com/pocketmq/mq"

// puller is a pull consumer, and what it has polled since it last committed or was reset.
type puller struct {
	*mq.PullConsumer
	polled []*mq.Record
}

func isPull(sub *subscription) bool { return sub.pull }

func (s *sim) puller(sub *subscription) *puller {
	if s.pull[sub.String()] == nil {
		c, err := s.broker.NewPullConsumer(s.ctx, groupNames[sub.group], sub.spec(), nil)
		s.check(err)
		s.pull[sub.String()] = &puller{PullConsumer: c}
	}
	return s.pull[sub.String()]
}

func (s *sim) poll() {
	if sub := s.pickSubscription(isPull); sub != nil {
		s.pollFrom(sub, pick(s, 1, 3, 32))
	}
}

func (s *sim) pollFrom(sub *subscription, limit int) int {
	c := s.puller(sub)
	records, err := c.Poll(s.ctx, &mq.PollOptions{Max: limit, Wait: -1})
	c.polled = append(c.polled, records...)
	var got []*delivery
	for _, r := range records {
		got = append(got, s.delivered(sub, &mq.Delivery{Record: *r}))
	}
	s.logf("poll %d of %v: %v %v", limit, sub, got, err)
	s.expect(func(m *model) {
		sub := m.own(sub)
		if !m.mayRead(sub, err) {
			return
		}
		for _, d := range got {
			i := m.find(sub, d.sighting)
			must(sub.progress[i].state == open && !sub.paused, "%v was polled, but is not open", d.message)
			for _, j := range m.ahead(sub, i) {
				if sub.progress[j].skippable {
					continue
				}
				must(sub.progress[j].state == polled && !m.resizedBetween(sub, j, i), "%v has overtaken %v", d.message, m.topics[sub.topic].entries[j].message)
			}
			sub.progress[i] = progress{state: polled}
		}
		if len(got) < limit {
			m.exhausted(sub)
		}
	})
	return len(got)
}

func (s *sim) commitOffsets() {
	sub := s.pickSubscription(isPull)
	if sub == nil {
		return
	}
	if polled := s.puller(sub).polled; len(polled) > 0 && s.oneIn(2) {
		s.commitUpTo(sub, pick(s, polled...))
	} else {
		s.commitUpTo(sub)
	}
}

// commitUpTo commits one record, or without any all that has been polled.
func (s *sim) commitUpTo(sub *subscription, last ...*mq.Record) {
	if len(last) == 0 {
		s.check(s.puller(sub).CommitPolled(s.ctx))
		s.logf("commit %v", sub)
		s.puller(sub).polled = nil
	} else {
		s.check(s.puller(sub).Commit(s.ctx, last...))
		s.logf("commit %v up to %d/%d", sub, last[0].QueueID, last[0].Offset)
	}
	s.reached(confirmed)
	s.expect(func(m *model) {
		sub := m.own(sub)
		for i, e := range m.topics[sub.topic].entries {
			if sub.progress[i].state == polled && (len(last) == 0 || e.queue == last[0].QueueID && e.offset <= last[0].Offset) {
				sub.committed[e.message] = true
				m.finish(sub, i)
			}
		}
	})
}
