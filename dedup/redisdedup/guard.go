package redisdedup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pocketmq/mq/internal/dispatch/scope"
	"github.com/pocketmq/mq/internal/errs"
)

// MaxKeyBytes is the length of the longest key. A key may hold any bytes, but must not be empty.
const MaxKeyBytes = 1024

const shortestClaimTTL = 100 * time.Millisecond

// Options configures a guard. Nil and zero mean the default.
type Options struct {
	// Prefix starts the name of each key in Redis. Guards with the same prefix share their marks. The default is
	// "pocketmq:dedup:".
	Prefix string
	// Window is how long a key is remembered, from the moment its function succeeds. The default is 7 days, which
	// outlasts a topic's default retention and a group's default retries. It cannot be negative.
	Window time.Duration
	// ClaimTTL is how long a claim lasts unless it is renewed, and so how long a key stays blocked after its process
	// has died. It does not limit a function's time. The default is 30 s, and the least is 100 ms.
	ClaimTTL time.Duration
}

// Guard remembers in Redis the keys whose work has succeeded. It is safe for concurrent use.
//
// Each consumer group has marks of its own. A call belongs to the group that its context names: that of
// the push handler, or the one given to [WithGroup]. A call that names none stands for every group: it sees
// and forgets the marks of all, and its own mark holds for all.
type Guard struct {
	client           redis.UniversalClient
	prefix           string
	window, claimTTL time.Duration
}

// New returns a guard on client, which remains the caller's to close. It does not call Redis. opts may be nil.
func New(client redis.UniversalClient, opts *Options) (*Guard, error) {
	opts = cmp.Or(opts, &Options{})
	g := &Guard{
		client: client, prefix: cmp.Or(opts.Prefix, "pocketmq:dedup:"),
		window: cmp.Or(opts.Window, scope.DefaultWindow), claimTTL: cmp.Or(opts.ClaimTTL, 30*time.Second),
	}
	switch {
	case client == nil:
		return nil, during("new", errs.Invalid("the client is nil"))
	case g.window < 0:
		return nil, during("new", errs.Invalid("Window is %v; it must not be negative", g.window))
	case g.claimTTL < shortestClaimTTL:
		return nil, during("new", errs.Invalid("ClaimTTL is %v; it must be at least %v", g.claimTTL, shortestClaimTTL))
	}
	return g, nil
}

// Do runs fn unless key already succeeded for the caller's group within the window, and reports whether
// it did. It marks key only if fn succeeds, and returns fn's error as it is. A panic in fn leaves no
// mark, and goes on to the caller.
//
// A concurrent call with the same key and group, in any process, waits for the first one's outcome until its own
// context ends, and runs its own fn if that one failed. So fn must not call Do or Forget with its own key.
//
// The claim is renewed until fn returns, even if ctx has ended. If it vanishes, or is about to expire because Redis
// does not answer, fn's context ends with the cause [ErrClaimLost], and an error from fn is wrapped in that.
//
// Once fn has succeeded, Do tries to store the mark for up to the ClaimTTL, even if ctx has ended. If that fails, it
// returns true and [ErrOutcomeUnknown]. If the claim is gone by then, the error is also an ErrClaimLost, and the key
// is marked unless another call has taken it.
func (g *Guard) Do(ctx context.Context, key string, fn func(context.Context) error) (ran bool, err error) {
	if fn == nil {
		return false, during("do", errs.Invalid("the function is nil"))
	}
	c, err := g.newCall(ctx, key)
	if err != nil {
		return false, during("do", err)
	}
	a, sent, err := c.runInTurn(ctx, stepClaim)
	if err != nil || a == answerMarked {
		return false, during("do", err)
	}
	if c.trustLeft(sent) <= 0 {
		return false, during("do", fmt.Errorf("%w: Redis has answered too late for a ClaimTTL of %v", ErrUnavailable, g.claimTTL))
	}
	if err := c.perform(ctx, sent, fn); err != nil {
		return true, err
	}
	return true, during("do", c.mark(ctx))
}

// Seen reports whether key has succeeded for the caller's group within the window. It neither waits for a
// call that is working on key, nor counts it. To act on the answer without a race, use [Guard.Do].
func (g *Guard) Seen(ctx context.Context, key string) (bool, error) {
	c, err := g.newCall(ctx, key)
	if err != nil {
		return false, during("seen", err)
	}
	a, err := c.run(ctx, stepSeen, 0)
	return a == answerMarked, during("seen", err)
}

// Forget removes the marks of key that hold for the caller's group, so that its next [Guard.Do] runs. It waits
// for a call that is working on key. If Redis does not answer, it returns [ErrOutcomeUnknown].
func (g *Guard) Forget(ctx context.Context, key string) error {
	c, err := g.newCall(ctx, key)
	if err != nil {
		return during("forget", err)
	}
	_, _, err = c.runInTurn(ctx, stepForget)
	if errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return during("forget", err)
}

// WithGroup returns a context whose calls to a guard count for one consumer group. A push handler's context
// already names its group. Use WithGroup in the loop of a simple or pull consumer, and to act for one group
// from outside its handlers.
//
// The name may be any text of 1 to 255 bytes. With another, the guard's calls return [ErrInvalid].
func WithGroup(ctx context.Context, group string) context.Context { return scope.WithGroup(ctx, group) }
