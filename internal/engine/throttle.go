package engine

import "github.com/pocketmq/mq/internal/clock/pace"

// throttle is a push consumer's rate limit.
type throttle struct {
	pacer  *pace.Pacer // nil without a limit
	paused bool
	alarm  alarm // ends the pause
}

// spend counts leases against the limit, and pauses the consumer if the next has to wait.
func (c *consumer) spend(n int) {
	c.pacer.Spend(n)
	if pause := c.pacer.Pause(); pause > 0 {
		c.paused = true
		c.engine.alarms.set(&c.throttle.alarm, c.engine.now().Steady+span(pause))
		for c.first != nil {
			c.dequeue(c.first)
		}
	}
}

func (c *consumer) endPause() {
	c.paused = false
	c.spend(0)
	for _, m := range c.members {
		m.subscription.notify()
	}
}
