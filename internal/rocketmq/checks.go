package rocketmq

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

const (
	// answerTime is how long a check waits for its answer, in real time. Some clients give none for "unknown", and
	// one that comes later still counts.
	answerTime = time.Second
	// checkSlots is how many checks of one group wait at once.
	checkSlots = 64
)

// TxSpec returns RocketMQ's timing for a transaction. FirstCheck is the message's own, or zero.
func TxSpec(group string, firstCheck time.Duration) backend.TxSpec {
	if firstCheck <= 0 {
		firstCheck = 6 * time.Second
	}
	return backend.TxSpec{Group: group, FirstCheck: firstCheck, CheckInterval: 30 * time.Second, MaxChecks: 15}
}

// CheckFunc sends a check to a client, which answers through [Checks.End].
type CheckFunc func(context.Context, backend.PendingTx) error

// Checks passes the checks of transactions on to the clients that can answer them.
type Checks struct {
	parts bridge.Parts
	life  context.Context
	loops sync.WaitGroup

	mu      sync.Mutex
	groups  map[string]*checkers
	awaited map[record.ID]context.CancelFunc
}

// checkers is the clients of one group, which take turns.
type checkers struct {
	clients []*CheckFunc
	turn    int
	stop    context.CancelFunc
}

func newChecks(life context.Context, p bridge.Parts) *Checks {
	return &Checks{parts: p, life: life, groups: map[string]*checkers{}, awaited: map[record.ID]context.CancelFunc{}}
}

// Join has a client answer for a group until it leaves. While a group has none, no check is counted.
func (c *Checks) Join(group string, send CheckFunc) (leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[group]
	if g == nil {
		ctx, stop := context.WithCancel(c.life)
		g = &checkers{stop: stop}
		c.groups[group] = g
		if ctx.Err() == nil {
			c.reportCheckers(group, +1)
			c.loops.Go(func() { c.run(ctx, group, g) })
		}
	}
	g.clients = append(g.clients, &send)
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		g.clients = slices.DeleteFunc(g.clients, func(other *CheckFunc) bool { return other == &send })
		if len(g.clients) == 0 {
			g.stop()
			delete(c.groups, group)
		}
	})
}

func (c *Checks) reportCheckers(group string, change int) {
	if c.parts.OnChecker != nil {
		c.parts.OnChecker(group, change)
	}
}

func (c *Checks) run(ctx context.Context, group string, g *checkers) {
	defer c.reportCheckers(group, -1)
	for slots := make(chan struct{}, checkSlots); ; {
		slots <- struct{}{}
		tx, err := c.parts.Backend.NextCheck(ctx, group)
		if err != nil {
			return
		}
		c.loops.Go(func() {
			defer func() { <-slots }()
			c.check(ctx, g, tx)
		})
	}
}

func (c *Checks) check(ctx context.Context, g *checkers, tx backend.PendingTx) {
	ctx, answered := context.WithTimeout(ctx, answerTime)
	defer answered()
	var send *CheckFunc
	c.mu.Lock()
	c.awaited[tx.ID] = answered
	g.turn++
	if len(g.clients) > 0 {
		send = g.clients[g.turn%len(g.clients)]
	}
	c.mu.Unlock()
	state := backend.TxFailed
	if send != nil && (*send)(ctx, tx) == nil {
		<-ctx.Done()
		state = mqtype.TxUnknown
	}
	c.mu.Lock()
	delete(c.awaited, tx.ID)
	c.mu.Unlock()
	_ = c.parts.Backend.Resolve(context.WithoutCancel(ctx), tx.ID, state) // fails only if the broker has stopped
}

// End applies a client's verdict, or its word that it has none. The transaction's ID is that of its message.
func (c *Checks) End(ctx context.Context, id record.ID, state mqtype.TxState) (err error) {
	if state != mqtype.TxUnknown {
		err = c.parts.Backend.Resolve(ctx, id, state)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if answered := c.awaited[id]; answered != nil {
		answered()
	}
	return err
}

// Wait returns once the checks have ended, after their life has and the last client has joined.
func (c *Checks) Wait() {
	c.loops.Wait()
}
