package replica

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/rpc/conns"
)

// Serve answers the requests on a connection that a member of the given cluster has made, until either end closes it.
// Each connection has a decoder of its own, so that every request is known to be that cluster's.
func (r *Replica) Serve(conn net.Conn, cluster uint64) {
	if r.enterCall() != nil {
		_ = conn.Close()
		return
	}
	defer r.calls.Done()
	ctx, hangUp := context.WithCancel(r.life)
	defer hangUp()
	listener := conns.NewListener(r.cfg.Addr)
	decoder := r.newNetworkTransport(listener)
	defer decoder.Close()
	in := inbound{r, cluster, hangUp}
	decoder.SetHeartbeatHandler(in.heartbeat)
	listener.Offer(inboundConn{conns.Tie(ctx, conn), hangUp})
	for {
		select {
		case rpc := <-decoder.Consumer():
			in.request(rpc)
		case <-ctx.Done():
			return
		}
	}
}

// inboundConn is a connection that says when it is closed.
type inboundConn struct {
	net.Conn
	closed func()
}

func (c inboundConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// inbound stands between one connection and Raft.
type inbound struct {
	*Replica
	cluster uint64
	hangUp  func()
}

var (
	errLearner   = errors.New("this member has no vote until it has caught up")
	errMalformed = errors.New("the request has a malformed entry or list of members")
	errBusy      = errors.New("this member has yet to apply what it has been sent")
)

// heartbeat passes by the requests that wait for the disk.
func (in inbound) heartbeat(rpc raft.RPC) {
	if err := in.enterCall(); err != nil {
		rpc.Respond(nil, err)
		return
	}
	defer in.calls.Done()
	if in.machine.position().cluster == in.cluster {
		in.campaigning.RLock()
		defer in.campaigning.RUnlock()
		in.transport.heartbeat(rpc)
	} else {
		in.request(rpc)
	}
}

func (in inbound) request(rpc raft.RPC) {
	res, err := in.answer(rpc)
	// Behind a snapshot that has not been read to its end, nothing can be decoded.
	if errors.Is(err, ErrOtherCluster) || err != nil && rpc.Reader != nil {
		in.hangUp()
	}
	rpc.Respond(res.Response, err)
}

func (in inbound) answer(rpc raft.RPC) (res raft.RPCResponse, err error) {
	if err := in.validate(rpc); err != nil {
		return res, err
	}
	if err := in.takeTurn(); err != nil {
		return res, err
	}
	defer in.endTurn()
	if err := in.admit(rpc); err != nil {
		return res, err
	}
	if err := in.log.awaitSync(math.MaxUint64); err != nil {
		return res, err
	}
	if req, ok := rpc.Command.(*raft.AppendEntriesRequest); ok {
		skipCovered(req, in.log.coveredIndex())
	}
	if rpc.Reader != nil {
		rpc.Reader = snapshotReader{rpc.Reader, in}
	}
	return in.deliver(rpc)
}

// deliver hands a request to Raft, and returns its answer. The caller has the turn.
func (r *Replica) deliver(rpc raft.RPC) (res raft.RPCResponse, err error) {
	answered := make(chan raft.RPCResponse, 1)
	rpc.RespChan = answered
	select {
	case r.transport.requests <- rpc:
	case <-r.life.Done():
		return res, r.Err()
	}
	select {
	case res = <-answered:
		return res, res.Error
	case <-r.life.Done():
		return res, r.Err()
	}
}

// validate refuses what would make Raft panic, and holds entries back while the state is far behind the log.
func (in inbound) validate(rpc raft.RPC) error {
	switch req := rpc.Command.(type) {
	case *raft.InstallSnapshotRequest:
		if !isMembership(req.Configuration) {
			return errMalformed
		}
	case *raft.AppendEntriesRequest:
		if slices.ContainsFunc(req.Entries, func(e *raft.Log) bool { return e == nil || !wellFormed(e) }) {
			return errMalformed
		}
		if len(req.Entries) > 0 && !in.waitFor(in.keepsUp) {
			return errBusy
		}
	}
	return nil
}

// keepsUp reports whether the machine has less than TrimBytes of committed entries before it.
func (r *Replica) keepsUp() bool {
	_, bytes := r.log.size(max(r.log.applied.Load(), r.Applied())+1, r.Committed())
	return bytes <= r.cfg.TrimBytes
}

// admit lets a request through if it is from the member's cluster, which an empty member enters. A learner votes only in
// a cluster's first election, in which it becomes a founder.
func (in inbound) admit(rpc raft.RPC) error {
	if !in.Accepts(in.cluster) {
		return ErrOtherCluster
	}
	needsVote, founds := false, false
	switch req := rpc.Command.(type) {
	case *raft.RequestPreVoteRequest:
		needsVote = req.LastLogIndex > 1
	case *raft.RequestVoteRequest:
		needsVote = req.LastLogIndex > 1
		founds = !needsVote
	case *raft.TimeoutNowRequest:
		needsVote = true
		in.selfNominated.Store(false)
	}
	newcomer := in.empty() && in.machine.position().cluster != in.cluster
	if needsVote && (in.Learner() || newcomer) {
		return errLearner
	}
	if err := in.enter(in.cluster); err != nil {
		return err
	}
	if founds {
		in.AllowVote()
	}
	return nil
}

// skipCovered takes from a request what a snapshot covers, which is committed and so matches. Raft would look for it in the
// log, refuse, and be sent the same snapshot for ever.
func skipCovered(req *raft.AppendEntriesRequest, covered uint64) {
	if req.PrevLogEntry > covered {
		return
	}
	n := uint64(len(req.Entries))
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+n) // what lies beyond has not been compared
	req.Entries = req.Entries[min(n, covered-req.PrevLogEntry):]
	req.PrevLogEntry, req.PrevLogTerm = 0, 0
}

// snapshotReader gives up on a sender that has stopped. While Raft reads a snapshot, it neither votes nor takes entries.
type snapshotReader struct {
	io.Reader
	from inbound
}

func (s snapshotReader) Read(p []byte) (int, error) {
	timer := time.AfterFunc(requestTime*s.from.cfg.Timeout, s.from.hangUp)
	defer timer.Stop()
	return s.Reader.Read(p)
}
