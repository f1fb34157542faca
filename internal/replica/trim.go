package replica

import (
	"time"

	"github.com/hashicorp/raft"
)

// catchUpTime is how many timeouts the log stays whole after a snapshot has been sent, for its receiver to go on from.
const catchUpTime = 60

// trim takes a snapshot whenever the log has grown enough, and keeps the entries since the one before.
func (r *Replica) trim() {
	before := r.raft.AppliedIndex()
	for {
		select {
		case <-r.life.Done():
			return
		case <-r.machine.full:
		}
		if sent := r.transport.lastSent.Load(); r.transport.sending.Load() > 0 || sent != nil && time.Since(*sent) < catchUpTime*r.cfg.Timeout {
			continue
		}
		now := r.raft.LastIndex()
		r.tune(func(c *raft.ReloadableConfig) { c.TrailingLogs = max(now, before+recentEntries) - before })
		if err := r.raft.Snapshot().Error(); err == nil {
			before = now
		} else if r.Err() == nil {
			r.cfg.Logger.Warn("the Raft log could not be trimmed this time", "error", err)
		}
	}
}
