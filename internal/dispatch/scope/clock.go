package scope

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/clock"
)

type clockKey struct{}

// WithTestClock returns a context that makes a guard follow c.
func WithTestClock(ctx context.Context, c *clock.Fake) context.Context {
	return context.WithValue(ctx, clockKey{}, c)
}

// TestClock returns the clock that ctx asks a guard to follow, or nil.
func TestClock(ctx context.Context) *clock.Fake {
	c, _ := ctx.Value(clockKey{}).(*clock.Fake)
	return c
}

// Follow returns a clock that moves as test does. It starts at the real time plus all that has elapsed on test,
// whatever date that shows, so that marks which were made on the real clock keep their meaning.
func Follow(test *clock.Fake) clock.Clock {
	wall, elapsed := test.Read()
	return shifted{test, time.Now().Add(elapsed).UnixNano() - wall}
}

// shifted is a clock whose wall time is ahead of another's.
type shifted struct {
	clock.Clock
	by int64
}

func (s shifted) Read() (int64, time.Duration) {
	wall, elapsed := s.Clock.Read()
	return wall + s.by, elapsed
}
