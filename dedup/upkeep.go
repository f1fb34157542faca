package dedup

import (
	"math"
	"runtime"
	"time"

	"github.com/pocketmq/mq/internal/engine/outage"
	"github.com/pocketmq/mq/storage"
)

// maintain expires marks, rebuilds the filter and recovers from failures until the guard stops. In between it sleeps.
func (g *Guard) maintain() {
	recovery := outage.NewRecovery(g.store, guardName, g.log)
	for g.lifetime.Err() == nil {
		g.recoverIfFailed(recovery)
		wait := g.maintainOnce()
		if wait == 0 {
			runtime.Gosched() // gives those who wait for the lock a turn
			continue
		}
		g.sleep(wait)
	}
}

// sleep returns after d on the guard's clock, or earlier if the guard is woken or stops.
func (g *Guard) sleep(d time.Duration) {
	if d != never {
		g.mu.Lock()
		timer := g.clock.AfterFunc(d, g.wakeUpkeep)
		g.mu.Unlock()
		defer timer.Stop()
	}
	select {
	case <-g.wake:
	case <-g.lifetime.Done():
	}
}

const never time.Duration = math.MaxInt64

// maintainOnce does one share of the work, and returns the time until the next.
func (g *Guard) maintainOnce() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closedOrErr() != nil {
		return never
	}
	size := g.journal.Size()
	g.index.Maintain(g.now())
	if g.journal.Size() > size && g.await(g.journal.Demand(g.journal.Ticket(), storage.Written)) != nil {
		return never
	}
	now := g.now()
	g.due = g.index.NextMaintenance(now)
	if g.due == math.MaxInt64 {
		return never
	}
	return time.Duration(g.due - now)
}

// schedule wakes maintain if a new mark has brought its work forward.
func (g *Guard) schedule(now int64) {
	if due := g.index.NextMaintenance(now); due < g.due {
		g.due = due
		g.wakeUpkeep()
	}
}

func (g *Guard) wakeUpkeep() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}
