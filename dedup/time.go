package dedup

import (
	"context"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/scope"
)

func (g *Guard) now() int64 { return g.steady.Now().Steady }

// followTestClock moves the guard to the test's clock, if ctx carries one.
func (g *Guard) followTestClock(ctx context.Context) {
	test := scope.TestClock(ctx)
	if test == nil || test == g.testClock {
		return
	}
	g.testClock = test
	g.clock = scope.Follow(test)
	*g.steady = *clock.NewSteady(g.clock, g.now())
	g.wakeUpkeep()
}
