package mqtest

import (
	"context"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/dispatch/scope"
)

// Context returns the test's context, with the broker's clock in it. A guard of package dedup or sqldedup
// follows that clock from the first call that it gets with this context or with a handler's. So this is
// needed only for a guard that no handler calls first.
func (b *Broker) Context() context.Context { return scope.WithTestClock(b.tb.Context(), b.clock) }

// testClock lets the contexts of push handlers carry the clock to guards.
type testClock struct{ *clock.Fake }

func (c testClock) TestClock() *clock.Fake { return c.Fake }
