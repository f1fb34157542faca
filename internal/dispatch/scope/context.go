// Package scope holds what the guards of dedup and its subpackages share: the consumer group and the test's clock that
// a call's context carries, and the default window.
//
// A key has either one mark for each group that has succeeded with it, or a single mark of the group None.
package scope

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/errs"
)

// DefaultWindow is how long a mark lasts by default. It has to outlast a topic's default retention together with a
// group's default retries.
const DefaultWindow = 7 * 24 * time.Hour

// None is the group of a call whose context names none. It stands for every group.
const None = ""

const maxGroupBytes = 255

type groupKey struct{}

// ForHandlers returns the parent context for the handlers of a consumer whose broker runs on c.
func ForHandlers(ctx context.Context, group string, c clock.Clock) context.Context {
	if test, ok := c.(interface{ TestClock() *clock.Fake }); ok {
		ctx = WithTestClock(ctx, test.TestClock())
	}
	return WithGroup(ctx, group)
}

// WithGroup returns a context that names group, in place of any that ctx names.
func WithGroup(ctx context.Context, group string) context.Context {
	return context.WithValue(ctx, groupKey{}, group)
}

// Group returns the group that ctx names, or None. An empty name is refused, so that a variable that
// was never set does not select every group.
func Group(ctx context.Context) (string, error) {
	group, named := ctx.Value(groupKey{}).(string)
	if named && (group == None || len(group) > maxGroupBytes) {
		return None, errs.Invalid("the group given to WithGroup has %d bytes; it must have 1 to %d", len(group), maxGroupBytes)
	}
	return group, nil
}

// Overlap reports whether what one group does with a key concerns the other.
func Overlap(a, b string) bool { return a == b || a == None || b == None }
