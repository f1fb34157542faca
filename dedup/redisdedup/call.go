package redisdedup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/dispatch/scope"
)

// A call that waits asks again after a pause, which doubles from the first to the longest.
const firstPause, longestPause = 5 * time.Millisecond, 250 * time.Millisecond

// call is one call's work on a key, for its group.
type call struct {
	*Guard
	key, group string
	token      string // tells its claim from any other
}

func (g *Guard) newCall(ctx context.Context, key string) (*call, error) {
	if err := scope.CheckKey(key, MaxKeyBytes); err != nil {
		return nil, err
	}
	group, err := scope.Group(ctx)
	if err != nil {
		return nil, err
	}
	return &call{g, g.prefix + key, group, rand.Text()}, ctx.Err()
}

// poll calls try until that returns true or ctx ends.
func poll(ctx context.Context, try func() bool) {
	for pause := firstPause; !try(); pause = min(2*pause, longestPause) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// runInTurn makes a step once no other call has a claim. It also returns when it sent that step.
func (c *call) runInTurn(ctx context.Context, s step) (a answer, sent time.Time, err error) {
	poll(ctx, func() bool {
		sent = time.Now()
		a, err = c.run(ctx, s, c.claimTTL)
		return a != answerBusy
	})
	if a == answerBusy {
		err = fmt.Errorf("another call is still working on the key: %w", ctx.Err())
	}
	return a, sent, err
}

// trustLeft returns for how much longer a claim can be relied on, if the step that last set it was sent at the given
// time. The last fifth of its life is left for the function to stop in.
func (c *call) trustLeft(sent time.Time) time.Duration {
	return c.claimTTL - c.claimTTL/5 - time.Since(sent)
}

// keepClaim renews the claim until ctx ends, and calls lose once it is gone or about to expire.
func (c *call) keepClaim(ctx context.Context, sent time.Time, lose func()) {
	// A timer is needed because a client may wait for an answer for any time, whatever its context says.
	expiry := time.AfterFunc(c.trustLeft(sent), lose)
	defer expiry.Stop()
	ticker := time.NewTicker(c.claimTTL / 5)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		sent = time.Now()
		switch a, _ := c.run(ctx, stepRenew, c.claimTTL); a { // After an error, the next tick tries again.
		case answerOK:
			expiry.Reset(c.trustLeft(sent))
		case answerLost:
			lose()
			return
		}
	}
}

// perform runs fn under the claim, which it releases unless fn succeeds.
func (c *call) perform(ctx context.Context, sent time.Time, fn func(context.Context) error) error {
	// The claim outlives ctx, since fn may go on after that has ended.
	held, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRenewing()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go c.keepClaim(held, sent, func() { cancel(ErrClaimLost) })

	succeeded := false
	defer func() {
		if !succeeded {
			_, _ = c.run(held, stepRelease, 0) // If this fails, the claim expires.
		}
	}()
	err := fn(ctx)
	succeeded = err == nil
	if !succeeded && errors.Is(context.Cause(ctx), ErrClaimLost) && !errors.Is(err, ErrClaimLost) {
		return during("do", fmt.Errorf("%w: %w", ErrClaimLost, err))
	}
	return err
}

// mark turns the claim into a mark. It keeps trying for as long as a claim lasts, even if ctx has ended.
func (c *call) mark(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.claimTTL)
	defer cancel()
	var a answer
	poll(ctx, func() bool {
		a, err = c.run(ctx, stepMark, c.window)
		return !errors.Is(err, ErrUnavailable)
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w: the function has succeeded, but its key may not be marked: %w", ErrOutcomeUnknown, err)
	case a == answerLost:
		return fmt.Errorf("%w: the function has succeeded, but another call may run it too: %w", ErrOutcomeUnknown, ErrClaimLost)
	}
	return nil
}
