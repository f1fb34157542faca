package redisdedup

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed script.lua
	source string
	script = redis.NewScript(source)
)

// step is what the script is asked to do.
type step string

const (
	stepSeen    step = "seen"
	stepClaim   step = "claim"
	stepRenew   step = "renew"
	stepMark    step = "mark"
	stepRelease step = "release"
	stepForget  step = "forget"
)

// answer is what the script returns.
type answer string

const (
	answerOK     answer = "ok"
	answerMarked answer = "marked"
	answerBusy   answer = "busy" // Another call has a claim.
	answerLost   answer = "lost" // This call has none any more.
)

// run makes one step. The lifetime is that of the claim or mark that it writes, if any.
func (c *call) run(ctx context.Context, s step, lifetime time.Duration) (answer, error) {
	text, err := script.Run(ctx, c.client, []string{c.key}, string(s), c.group, c.token, max(1, lifetime.Milliseconds())).Text()
	switch {
	case err == nil:
		return answer(text), nil
	case errors.Is(err, redis.ErrClosed):
		return "", fmt.Errorf("the client is %w", ErrClosed)
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return "", err
	}
	return "", fmt.Errorf("%w: %w", ErrUnavailable, err)
}
