package replica

import (
	"cmp"
	"context"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/rpc/conns"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Network connects members, which it has authenticated.
type Network interface {
	// Address returns where to reach a member, or nothing if that is the address which the cluster has for it.
	Address(id string) string
	// Dial takes the ID that the other end must have, and the caller's Cluster, which that end passes to Serve.
	Dial(ctx context.Context, id, addr string, cluster uint64) (net.Conn, error)
	// Member returns a client for the calls that the node at an address serves beside Raft's.
	Member(addr string) wire.ClusterClient
}

// transport makes Raft's requests with Raft's own encoding, and notes how the other members fare. Serve feeds it theirs.
type transport struct {
	*raft.NetworkTransport
	replica   *Replica
	requests  chan raft.RPC
	heartbeat func(raft.RPC)
}

// requestBytes bounds the entries in one request, unless it has only one.
const requestBytes = 1 << 20

func newTransport(r *Replica) *transport {
	return &transport{NetworkTransport: r.newNetworkTransport(conns.NewListener(r.cfg.Addr)), replica: r, requests: make(chan raft.RPC)}
}

// newNetworkTransport returns one without a timeout, which would ignore a request's size. Its connections have their own.
func (r *Replica) newNetworkTransport(l net.Listener) *raft.NetworkTransport {
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: streamLayer{l, r}, Logger: newLogger(r.cfg.Logger), MaxPool: 4, MsgpackUseNewTimeFormat: true,
		MaxRPCsInFlight: 1, // the engine has one commit under way at a time
	})
}

func (t *transport) Consumer() <-chan raft.RPC { return t.requests }

func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) { t.heartbeat = handle }

func (t *transport) EncodePeer(id raft.ServerID, recorded raft.ServerAddress) []byte {
	return []byte(t.replica.addressOf(id, recorded))
}

// addressOf returns where a member is dialled.
func (r *Replica) addressOf(id raft.ServerID, recorded raft.ServerAddress) string {
	return cmp.Or(r.cfg.Network.Address(string(id)), string(recorded))
}

// RequestPreVote keeps a learner from standing itself.
func (t *transport) RequestPreVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestPreVoteRequest, res *raft.RequestPreVoteResponse) error {
	if t.replica.Learner() {
		return errLearner
	}
	return t.NetworkTransport.RequestPreVote(id, t.target(id, addr), req, res)
}

// RequestVote claims a hand-over only if there has been one. With that claim a member votes although it has a leader, whose
// Verify counts on that not happening.
func (t *transport) RequestVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestVoteRequest, res *raft.RequestVoteResponse) error {
	own := *req
	own.LeadershipTransfer = req.LeadershipTransfer && !t.replica.selfNominated.Load()
	return t.NetworkTransport.RequestVote(id, t.target(id, addr), &own, res)
}

func (t *transport) TimeoutNow(id raft.ServerID, addr raft.ServerAddress, req *raft.TimeoutNowRequest, res *raft.TimeoutNowResponse) error {
	return t.NetworkTransport.TimeoutNow(id, t.target(id, addr), req, res)
}

// AppendEntries paces the requests of an idle leader.
func (t *transport) AppendEntries(id raft.ServerID, addr raft.ServerAddress, req *raft.AppendEntriesRequest, res *raft.AppendEntriesResponse) error {
	r := t.replica
	if isHeartbeat(req) {
		if err := r.holdHeartbeat(id, req.Term); err != nil {
			return err
		}
	} else if r.holdRepeat(id, req) {
		*res = raft.AppendEntriesResponse{Term: req.Term, LastLog: req.PrevLogEntry, Success: true}
		return nil
	}
	err := t.sendEntries(id, addr, req, res)
	if err != nil || !res.Success { // It may have restarted, and then knows of no commit.
		r.peers.update(id, func(p *peer) { p.committed = 0 })
	}
	return err
}

// sendEntries makes as many requests as the size of the entries calls for.
func (t *transport) sendEntries(id raft.ServerID, addr raft.ServerAddress, req *raft.AppendEntriesRequest, res *raft.AppendEntriesResponse) error {
	r, part := t.replica, *req
	if err := r.log.awaitSync(req.LeaderCommitIndex); err != nil {
		return err
	}
	for rest := req.Entries; ; {
		n, size := r.log.fit(rest, requestBytes)
		if size > 0 && !r.awaitRoom(id, func(p peer) bool { return !r.leavesOut(id, p, size) }) {
			return errNoRoom
		}
		entries, err := r.log.withData(rest[:n])
		if err != nil {
			return err
		}
		part.Entries = entries
		rest = rest[n:]
		part.LeaderCommitIndex = min(req.LeaderCommitIndex, part.PrevLogEntry+uint64(n)) // what lies beyond has not been compared
		began := time.Now()
		if err := t.NetworkTransport.AppendEntries(id, t.target(id, addr), &part, res); err != nil {
			return err
		}
		r.peers.update(id, func(p *peer) { p.noteAnswer(&part, res, began, size) })
		if !res.Success || len(rest) == 0 {
			return nil
		}
		part.PrevLogEntry, part.PrevLogTerm = entries[n-1].Index, entries[n-1].Term
	}
}

// fit returns how many of the first entries have no more than limit bytes of data, but at least one, and their bytes.
func (l *logStore) fit(entries []*raft.Log, limit int64) (n int, bytes int64) {
	for _, e := range entries {
		_, size := l.size(e.Index, e.Index)
		if n > 0 && bytes+size > limit {
			break
		}
		n++
		bytes += size
	}
	return n, bytes
}

// withData returns entries from GetLog with the data of their commands.
func (l *logStore) withData(entries []*raft.Log) (whole []*raft.Log, err error) {
	whole = slices.Clone(entries)
	for i := 0; err == nil && i < len(whole); i++ {
		whole[i], err = l.whole(whole[i])
	}
	return whole, err
}
