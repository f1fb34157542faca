package dedup

import (
	"context"

	"github.com/pocketmq/mq/internal/dispatch/scope"
)

// WithGroup returns a context whose calls to a guard count for one consumer group. A push handler's context
// already names its group. Use WithGroup in the loop of a simple or pull consumer, and to act for one group
// from outside its handlers.
//
// The name may be any text of 1 to 255 bytes. With another, the guard's calls return [ErrInvalid].
func WithGroup(ctx context.Context, group string) context.Context { return scope.WithGroup(ctx, group) }
