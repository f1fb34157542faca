package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
)

// The leader looks after every member's disk. Its engine sees the least free space of any voter, and so stops sends and
// frees space for that one as for its own. A member that has less than half of MinFreeBytes left all the same, as a
// non-voter may or one whose disk somebody else fills, is sent no entries if a quorum remains, and then stops nothing.

// copies is how often a member stores what it is sent: in its log or as a snapshot, and in its state.
const copies = 2

var errNoRoom = errors.New("the member's disk is too full")

// FreeBytes returns the free space on this member's disk, or -1 if it cannot tell.
func (r *Replica) FreeBytes() int64 {
	store, ok := r.stores.State.(storage.SpaceReporter)
	if !ok || r.Err() != nil {
		return -1
	}
	defer r.watchdog.end(r.watchdog.begin(0))
	free, err := store.FreeBytes()
	if err != nil {
		return -1
	}
	return free
}

// freeBytes estimates a member's free space from its last report, and what it has been sent since.
func (p peer) freeBytes() (free int64, known bool) {
	known = p.report != nil && p.report.FreeBytes != nil && time.Since(p.reported) < requestTime*p.timeout
	return max(0, p.report.GetFreeBytes()-copies*(p.sent-p.sentThen)), known
}

func (r *Replica) hasRoom(p peer, size int64) bool {
	free, known := p.freeBytes()
	return !known || r.cfg.MinFreeBytes <= 0 || free-copies*size >= r.cfg.MinFreeBytes/2
}

// leavesOut reports whether a member is not to be sent entries of some size.
func (r *Replica) leavesOut(id raft.ServerID, p peer, size int64) bool {
	return !r.hasRoom(p, size) && r.isQuorum(func(other raft.ServerID, p peer) bool {
		return other != id && p.reachable() && !p.withheld && r.hasRoom(p, 0)
	})
}

// awaitRoom reports whether a member has come to pass a test of its free space.
func (r *Replica) awaitRoom(id raft.ServerID, enough func(peer) bool) bool {
	return r.waitFor(func() bool {
		p := r.peers.get(id)
		ok := enough(p)
		if p.withheld == ok {
			r.peers.update(id, func(p *peer) { p.withheld = !ok })
		}
		return ok
	})
}

// FreeBytes returns the free space of the fullest disk.
func (t *Term) FreeBytes() (int64, error) {
	_, free := t.replica.Fullest()
	return free, nil
}

// Fullest returns which of the leader and the voters that take part has the least free space, and that, or -1 if none can tell.
func (r *Replica) Fullest() (id string, least int64) {
	id, least = r.cfg.ID, r.FreeBytes()
	for _, s := range r.servers() {
		p := r.peers.get(s.ID)
		free, known := p.freeBytes()
		if !known || s.Suffrage != raft.Voter || !p.reachable() || r.leavesOut(s.ID, p, 0) {
			continue
		}
		if p.withheld && r.hasRoom(p, 0) { // it waits for room for one large request, and the others go on
			continue
		}
		if least < 0 || free < least {
			id, least = string(s.ID), free
		}
	}
	return id, least
}

// Compact works on every member that answers. It waits for the others for a while only.
func (t *Term) Compact(ctx context.Context, start, end []byte) error {
	r := t.replica
	store, ok := r.stores.State.(storage.Compacter)
	if !ok {
		return nil
	}
	c := &wire.CompactRequest{Cluster: r.Cluster(), Index: r.Applied(), Start: start, End: end}
	var others sync.WaitGroup
	defer others.Wait()
	others.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, requestTime*r.cfg.Timeout)
		defer cancel()
		r.eachFollower(func(s raft.Server) {
			if p := r.peers.get(s.ID); p.reachable() && !p.withheld {
				_, _ = r.cfg.Network.Member(r.addressOf(s.ID, s.Address)).Compact(ctx, c) // or else its store does so in its own time
				r.ask(ctx, s.ID, s.Address)
			}
		})
	})
	return store.Compact(ctx, start, end)
}

// Compact does what the leader has asked for, once the member has applied the deletes. It goes on if the leader stops waiting.
func (r *Replica) Compact(c *wire.CompactRequest) error {
	store, ok := r.stores.State.(storage.Compacter)
	switch {
	case !ok:
		return nil
	case c.GetCluster() != r.Cluster():
		return ErrOtherCluster
	case !r.waitFor(func() bool { return r.Applied() >= c.GetIndex() }):
		return errBusy
	}
	return store.Compact(r.life, c.GetStart(), c.GetEnd())
}
