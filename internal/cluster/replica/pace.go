package replica

import (
	"time"

	"github.com/hashicorp/raft"
)

// An idle node spends its CPU time on waking up, and Raft wakes it at random times for each follower of each shard: for a
// heartbeat after a tenth to a fifth of a timeout, and for an append without entries after twice that. So the transport holds
// both back. Heartbeats leave on a beat that all replicas share, and no further apart than Raft's own may be. An append that
// would tell a follower nothing waits until there is news.

const (
	// beats is how many there are in a timeout.
	beats = 5
	// quietTime is the most timeouts for which an append without news is held back.
	quietTime = 8
)

// NextBeat returns the time until the wall clock shows a multiple of period, which is at most that. Timers that are set by it
// fire together, and so wake the process once.
func NextBeat(period time.Duration) time.Duration { return beatAfter(time.Now(), period) }

func beatAfter(t time.Time, period time.Duration) time.Duration {
	return t.Truncate(period).Add(period).Sub(t.Round(0))
}

// isHeartbeat is the test of Raft's own transport.
func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

func (r *Replica) leadsIn(term uint64) bool {
	return r.Err() == nil && r.raft.State() == raft.Leader && r.raft.CurrentTerm() == term
}

// holdHeartbeat waits for the first beat since the last request that a member has accepted.
func (r *Replica) holdHeartbeat(id raft.ServerID, term uint64) error {
	p := r.peers.get(id)
	if p.term != term {
		return nil
	}
	wait := beatAfter(p.followed, r.cfg.Timeout/beats) - time.Since(p.followed)
	if wait <= 0 {
		return nil
	}
	if !r.pause(wait) || !r.leadsIn(term) {
		return errDeposed
	}
	r.skipHeartbeatTimers()
	return nil
}

// skipHeartbeatTimers has Raft begin each member's next heartbeat as soon as the last has ended, so that it waits here for its
// beat and no timer of Raft's wakes the process. Raft does that when its timeout is lowered, by however little. Its other way,
// VerifyLeader, may block.
func (r *Replica) skipHeartbeatTimers() {
	r.reconfigure(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout = r.cfg.Timeout - time.Nanosecond })
	r.reconfigure(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout = r.cfg.Timeout })
}

// holdRepeat waits for as long as an append only repeats what a member has accepted. It reports whether new entries have
// made the request needless, in which case they need not wait for its round trip.
//
// Raft then takes the member to have answered. That puts off the end of a lease by less than a third of a timeout, and no
// answer of a Term relies on the lease.
func (r *Replica) holdRepeat(id raft.ServerID, req *raft.AppendEntriesRequest) (needless bool) {
	repeats := func() bool {
		p := r.peers.get(id)
		return p.term == req.Term && p.committed == req.PrevLogEntry && r.leadsIn(req.Term)
	}
	if len(req.Entries) > 0 || req.PrevLogEntry == 0 || !repeats() {
		return false
	}
	grown := r.log.grownBeyond(req.PrevLogEntry)
	for range quietTime * beats {
		select {
		case <-grown:
			return repeats() && time.Since(r.peers.get(id).contact) < r.cfg.Timeout/3
		case <-time.After(NextBeat(r.cfg.Timeout / beats)):
		case <-r.life.Done():
		}
		if !repeats() {
			break
		}
	}
	return false
}
