package simulation

import (
	"time"

	"github.com/pocketmq/mq"
)

// drain ends a run. It lifts all that holds messages back and consumes them, after which nothing may be left.
func (s *sim) drain() {
	s.machine.arm(nil)
	s.logf("drain")
	for i, t := range s.world().topics {
		if t != nil {
			config := t.config
			config.Perm, config.Retention = mq.ReadWrite, time.Minute
			s.step(func(s *sim) { s.setTopic(i, config) })
		}
	}
	for _, tx := range s.pendingTxs() {
		s.step(func(s *sim) { s.resolveAs(tx.ID, mq.TxCommit) })
	}
	for _, sub := range s.world().subscriptions() {
		s.step(func(s *sim) { s.setPaused(sub, false) })
	}
	s.step(func(s *sim) { s.advance(2 * time.Hour) }) // past every delay, lease and backoff
	for s.consumeAll() > 0 {
		continue
	}
	s.step(func(s *sim) { s.advance(time.Hour) }) // past the retention
	s.audit()
	s.expect(func(m *model) {
		for _, sub := range m.subscriptions() {
			for _, e := range m.topics[sub.topic].entries {
				must(e.presence != kept, "%v is left in %v; consumed: %v", e.message, sub, e.consumed)
			}
		}
	})
	_, err := s.broker.Verify(s.ctx)
	s.check(err)
}

// consumeAll redrives and consumes what it can, and returns how much that was.
func (s *sim) consumeAll() (n int) {
	for i, g := range s.world().groups {
		if g != nil {
			s.step(func(s *sim) { n += s.redriveSelected(i, selection{}) })
		}
	}
	for _, sub := range s.world().subscriptions() {
		if sub.pull {
			s.step(func(s *sim) { s.commitUpTo(sub) })
			s.step(func(s *sim) { n += s.pollFrom(sub, 1000) })
		} else {
			s.step(func(s *sim) { n += s.pushTo(sub, 1000, false) })
		}
	}
	return n
}
