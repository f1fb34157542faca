// Package scope keeps consumer groups apart in the guards of dedup and sqldedup. A handler's context
// tells a guard which group is calling, and a key has a mark for each group that has succeeded with it.
package scope

import (
	"context"
	"crypto/rand"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/errs"
)

// None is the group of a call whose context names none.
const None = ""

const maxGroupBytes = 255

type (
	groupKey struct{}
	clockKey struct{}
)

// ForHandlers returns the parent context for the handlers of one consumer, whose broker runs on c.
//
// A broadcast consumer counts as a group of its own, since each of them is to handle every message.
func ForHandlers(ctx context.Context, group string, broadcast bool, c clock.Clock) context.Context {
	if broadcast {
		group += " " + rand.Text()
	}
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

// WithTestClock returns a context that makes a guard follow c.
func WithTestClock(ctx context.Context, c *clock.Fake) context.Context {
	return context.WithValue(ctx, clockKey{}, c)
}

// TestClock returns the clock that ctx asks a guard to follow, or nil.
func TestClock(ctx context.Context) *clock.Fake {
	c, _ := ctx.Value(clockKey{}).(*clock.Fake)
	return c
}
