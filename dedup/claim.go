package dedup

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/dispatch/scope"
)

// claim is a call's hold on a key, for its group. It lasts until the call's change is synced, so that nobody
// relies on a mark that may yet be lost.
type claim struct {
	key, group string
	released   chan struct{}
}

func (g *Guard) claim(key, group string) *claim {
	c := &claim{key, group, make(chan struct{})}
	g.claims[key] = append(g.claims[key], c)
	return c
}

func (g *Guard) release(c *claim) {
	close(c.released)
	g.claims[c.key] = slices.DeleteFunc(g.claims[c.key], func(other *claim) bool { return other == c })
	if len(g.claims[c.key]) == 0 {
		delete(g.claims, c.key)
	}
}

// conflict returns a claim on key that concerns group, or nil.
func (g *Guard) conflict(key, group string) *claim {
	for _, c := range g.claims[key] {
		if scope.Overlap(c.group, group) {
			return c
		}
	}
	return nil
}

// awaitTurn admits a call, and lets go of the lock for as long as a claim conflicts with it.
func (g *Guard) awaitTurn(ctx context.Context, key string) (group string, err error) {
	for {
		group, err = g.admit(ctx, key)
		c := g.conflict(key, group)
		if err != nil || c == nil {
			return group, err
		}
		g.mu.Unlock()
		select {
		case <-c.released:
		case <-ctx.Done():
		case <-g.lifetime.Done():
		}
		g.mu.Lock()
	}
}
