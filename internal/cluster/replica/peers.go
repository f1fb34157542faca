package replica

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// peer is what a leader knows of another member.
type peer struct {
	timeout time.Duration

	index    uint64    // where its log ends
	contact  time.Time // of its last answer
	term     uint64    // of the last request that it accepted
	followed time.Time // when that request was made
	sent     int64     // all the bytes of entries that it has accepted
	withheld bool      // a request waits for room on its disk

	// committed is how far it has been told in that term that the log is committed, or 0 once a request has failed.
	committed uint64

	// These describe the snapshot that it is being sent, or has yet to catch up from.
	snapshotIndex uint64
	snapshotBytes int64

	report   *wire.Node // what it has last said of itself, or nil
	reported time.Time
	sentThen int64 // when it was asked for the report
}

// reachable reports whether the member answers now, and present whether it has not been silent for long.
func (p peer) reachable() bool { return time.Since(p.contact) < 2*p.timeout }
func (p peer) present() bool   { return time.Since(p.contact) < requestTime*p.timeout }

func (p *peer) noteAnswer(req *raft.AppendEntriesRequest, res *raft.AppendEntriesResponse, began time.Time, size int64) {
	p.index, p.contact = res.LastLog, time.Now()
	if !res.Success {
		return
	}
	if !isHeartbeat(req) || req.Term != p.term {
		p.committed = req.LeaderCommitIndex
	}
	if began.After(p.followed) {
		p.term, p.followed = req.Term, began
	}
	if n := len(req.Entries); n > 0 {
		p.index = req.Entries[n-1].Index
		p.sent += size
	}
}

type peers struct {
	timeout time.Duration
	mu      sync.Mutex
	byID    map[raft.ServerID]peer
}

func (ps *peers) get(id raft.ServerID) peer {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.byID[id]
}

func (ps *peers) update(id raft.ServerID, edit func(*peer)) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.byID[id]
	p.timeout = ps.timeout
	edit(&p)
	ps.byID[id] = p
}

// pollMembers has a leader ask each member for its report, once in each timeout, or in every other while the log stands still.
func (r *Replica) pollMembers() {
	var polledAt uint64 // where the log ended at the last beat, if that had a poll
	for wait := NextBeat(r.cfg.Timeout); r.pause(wait); {
		next := time.Now().Add(NextBeat(r.cfg.Timeout))
		if index := r.raft.LastIndex(); index == polledAt {
			polledAt = 0
		} else {
			polledAt = index
			r.eachFollower(func(s raft.Server) { r.ask(r.life, s.ID, s.Address) })
		}
		wait = time.Until(next)
	}
}

// eachFollower runs f for all other members at once, if this one leads.
func (r *Replica) eachFollower(f func(raft.Server)) {
	if r.raft.State() != raft.Leader {
		return
	}
	var all sync.WaitGroup
	for _, s := range r.servers() {
		if string(s.ID) != r.cfg.ID {
			all.Go(func() { f(s) })
		}
	}
	all.Wait()
}

// ask returns and notes a member's report, if it gives one within a timeout.
func (r *Replica) ask(ctx context.Context, id raft.ServerID, recorded raft.ServerAddress) (report *wire.Node, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	sent := r.peers.get(id).sent
	report, err := r.cfg.Network.Member(r.addressOf(id, recorded)).GetNode(ctx, &wire.GetNodeRequest{})
	if err != nil {
		return nil, false
	}
	r.peers.update(id, func(p *peer) { p.report, p.reported, p.sentThen = report, time.Now(), sent })
	return report, true
}

// problemOf says what the leader knows to be wrong with a member.
func (r *Replica) problemOf(s raft.Server, p peer) string {
	free, known := p.freeBytes()
	switch own := r.Cluster(); {
	case time.Since(p.reported) > 4*r.cfg.Timeout:
		return ""
	case p.report.GetId() != string(s.ID):
		return fmt.Sprintf("node %.64q answers at its address", p.report.GetId())
	case p.report.GetCluster() != 0 && own != 0 && p.report.GetCluster() != own:
		return "it holds the data of another cluster; empty its directory, and it catches up"
	case p.report.GetProblem() != "":
		return p.report.GetProblem()
	case p.withheld || r.leavesOut(s.ID, p, 0):
		return "its disk is too full for it to be sent anything; free some space"
	case known && free < r.cfg.MinFreeBytes && s.Suffrage == raft.Voter:
		return "its disk is nearly full, which stops sends; free some space"
	}
	return ""
}
