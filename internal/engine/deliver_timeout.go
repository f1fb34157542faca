package engine

import (
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/engine/delivery"
)

// A RocketMQ client does not time its listeners out, so the engine fails the leases that its push consumers hold for
// too long. It leaves those that other messages wait for, since the listener may still be at work.

const (
	// foreignTimeout is how long RocketMQ renews a lease. It includes the wait in the client's buffer.
	foreignTimeout = 3 * time.Hour
	// foreignLook is the time between two looks at a consumer's leases, which are not stamped.
	foreignLook = 10 * time.Minute
)

var foreignTimedOut = delivery.Outcome{Verdict: delivery.Retry, Reason: fmt.Sprintf("the client's listener timed out after %v", foreignTimeout)}

// leaseWatch ages the leases of a foreign push consumer.
type leaseWatch struct {
	alarm alarm
	seen  map[uint64]int64 // by token, the first look that found it
}

func (c *consumer) watchLeases() {
	c.leases.alarm.ring = c.timeOutLeases
	c.engine.alarms.set(&c.leases.alarm, c.engine.now().Steady+int64(foreignLook))
}

func (c *consumer) timeOutLeases() {
	now, seen := c.engine.now().Steady, map[uint64]int64{}
	for _, m := range c.members {
		for _, l := range m.subscription.Leases() {
			if l.Holder != uint64(c.id) || l.Ordered {
				continue
			}
			since, known := c.leases.seen[l.Token]
			switch {
			case !known:
				seen[l.Token] = now
			case now-since < int64(foreignTimeout):
				seen[l.Token] = since
			default:
				m.timeOut(l)
			}
		}
	}
	c.leases.seen = seen
	if len(seen) > 0 {
		c.watchLeases()
	}
}

func (m *member) timeOut(l delivery.LeaseInfo) {
	s := m.subscription
	s.logMessage(&s.timeoutLog, "a RocketMQ client's listener timed out", l.Ref.Seq(), "consumer", m.consumer.Name)
	s.Settle(l.Ref, l.Token, foreignTimedOut)
	s.changed()
}
