package replica

import (
	"context"
	"errors"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/conns"
)

// Network connects members, which it has authenticated.
type Network interface {
	// Address returns where to reach a member, or nothing if that is the address which the cluster has for it.
	Address(id string) string
	// Dial takes the caller's Cluster, so that the other end can refuse a member of another.
	Dial(ctx context.Context, addr string, cluster uint64) (net.Conn, error)
	// Learner asks a member for its own Learner.
	Learner(ctx context.Context, addr string) (bool, error)
}

// transport is Raft's own, with a learner's votes held back and the followers' progress noted.
type transport struct {
	*raft.NetworkTransport
	replica  *Replica
	incoming *conns.Listener
	requests chan raft.RPC
	learner  atomic.Bool
	stop     context.CancelFunc
	sifting  sync.WaitGroup
	sending  atomic.Int64              // snapshots
	lastSent atomic.Pointer[time.Time] // when the last one had been installed

	mu       sync.Mutex
	progress map[raft.ServerID]progress
}

type progress struct {
	index   uint64
	contact time.Time
}

// requestTime is how many timeouts a request between members may take, and dialTime how many a connection may.
const requestTime, dialTime = 20, 60

func newTransport(r *Replica) *transport {
	t := &transport{replica: r, incoming: conns.NewListener(r.cfg.Addr), requests: make(chan raft.RPC), progress: map[raft.ServerID]progress{}}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: streams{t.incoming, r}, ServerAddressProvider: addresses{r.cfg.Network}, Logger: newLogger(r.cfg.Logger),
		MaxPool: 4, Timeout: requestTime * r.cfg.Timeout, MsgpackUseNewTimeFormat: true,
		MaxRPCsInFlight: 1, // the engine has one commit under way at a time
	})
	ctx, stop := context.WithCancel(r.life)
	t.stop = stop
	t.sifting.Go(func() { t.sift(ctx) })
	return t
}

func (t *transport) wait() {
	t.stop()
	t.sifting.Wait()
}

// Serve takes a connection that another member has made.
func (r *Replica) Serve(conn net.Conn) { r.transport.incoming.Offer(conns.Tie(r.life, conn)) }

func (t *transport) Consumer() <-chan raft.RPC { return t.requests }

var errLearner = errors.New("this member has no vote until it has caught up")

func (t *transport) sift(ctx context.Context) {
	for {
		var rpc raft.RPC
		select {
		case rpc = <-t.NetworkTransport.Consumer():
		case <-ctx.Done():
			return
		}
		if t.learner.Load() && !t.learnerMayAnswer(rpc) {
			rpc.Respond(nil, errLearner)
			continue
		}
		if err := t.replica.log.awaitSync(math.MaxUint64); err != nil {
			rpc.Respond(nil, err)
			continue
		}
		if req, ok := rpc.Command.(*raft.AppendEntriesRequest); ok {
			skipCovered(req, t.replica.log.coveredIndex())
		}
		select {
		case t.requests <- rpc:
		case <-ctx.Done():
			return
		}
	}
}

// skipCovered takes from a request what a snapshot covers, which is committed and so matches. Raft would look for it in the
// log, refuse, and be sent the same snapshot for ever.
func skipCovered(req *raft.AppendEntriesRequest, covered uint64) {
	if req.PrevLogEntry > covered {
		return
	}
	n := uint64(len(req.Entries))
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+n) // what lies beyond has not been compared
	req.Entries, req.PrevLogEntry, req.PrevLogTerm = req.Entries[min(n, covered-req.PrevLogEntry):], 0, 0
}

// learnerMayAnswer allows a vote only in a cluster's first election, in which the learner becomes a founder.
func (t *transport) learnerMayAnswer(rpc raft.RPC) bool {
	switch req := rpc.Command.(type) {
	case *raft.RequestPreVoteRequest:
		return req.LastLogIndex <= 1
	case *raft.RequestVoteRequest:
		if req.LastLogIndex <= 1 {
			t.replica.Graduate()
		}
		return req.LastLogIndex <= 1
	case *raft.TimeoutNowRequest:
		return false
	}
	return true
}

// RequestPreVote keeps a learner from standing itself.
func (t *transport) RequestPreVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestPreVoteRequest, res *raft.RequestPreVoteResponse) error {
	if t.learner.Load() {
		return errLearner
	}
	return t.NetworkTransport.RequestPreVote(id, addr, req, res)
}

func (t *transport) AppendEntries(id raft.ServerID, addr raft.ServerAddress, req *raft.AppendEntriesRequest, res *raft.AppendEntriesResponse) error {
	if err := t.replica.log.awaitSync(req.LeaderCommitIndex); err != nil {
		return err
	}
	err := t.NetworkTransport.AppendEntries(id, addr, req, res)
	if err == nil {
		index := res.LastLog
		if n := len(req.Entries); n > 0 && res.Success {
			index = req.Entries[n-1].Index
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.progress[id] = progress{index, time.Now()}
	}
	return err
}

func (t *transport) progressOf(id raft.ServerID) progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.progress[id]
}

func (t *transport) reachable(id raft.ServerID) bool {
	return time.Since(t.progressOf(id).contact) < 2*t.replica.cfg.Timeout
}

type addresses struct{ Network }

var errRecorded = errors.New("the recorded address applies")

func (a addresses) ServerAddr(id raft.ServerID) (raft.ServerAddress, error) {
	if addr := a.Address(string(id)); addr != "" {
		return raft.ServerAddress(addr), nil
	}
	return "", errRecorded
}

// streams implements raft.StreamLayer. Its connections end with the replica's life.
type streams struct {
	net.Listener
	replica *Replica
}

// Dial keeps trying, since after a few failures Raft would leave a member that is back waiting for up to 10 s.
func (s streams) Dial(addr raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	r := s.replica
	ctx, cancel := context.WithTimeout(r.life, dialTime*r.cfg.Timeout)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 4*r.cfg.Timeout)
		conn, err := r.cfg.Network.Dial(attempt, string(addr), r.Cluster())
		if cancel(); err == nil {
			return conns.Tie(r.life, conn), nil
		}
		select {
		case <-time.After(r.cfg.Timeout / 4):
		case <-ctx.Done():
			return nil, err
		}
	}
}
