package replica

import (
	"slices"

	"github.com/hashicorp/raft"
)

// Campaign spares a cluster without a leader the wait for an election timeout. It returns at once.
//
// Raft stands for election when its transport delivers a TimeoutNow, but then skips the pre-vote. So the member holds that
// first, and cannot unseat a leader that a majority follows.
func (r *Replica) Campaign() {
	term := r.raft.CurrentTerm()
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(r.cfg.ID), Addr: []byte(r.cfg.Addr)}
	r.spawn(func() {
		if won := r.winsPreVote(header, term+1); !won {
			return
		}
		if err := r.takeTurn(); err != nil {
			return
		}
		defer r.endTurn()
		r.campaigning.Lock()
		defer r.campaigning.Unlock()
		if leader, _ := r.Leader(); leader == "" && r.raft.State() == raft.Follower && r.raft.CurrentTerm() == term {
			r.selfNominated.Store(true)
			_, _ = r.deliver(raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: header}}) // or else the timeout comes
		}
	})
}

// winsPreVote reports whether this member is a voter, and a majority would elect it in a term.
func (r *Replica) winsPreVote(header raft.RPCHeader, term uint64) bool {
	voters := slices.DeleteFunc(slices.Clone(r.servers()), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
	others := slices.DeleteFunc(slices.Clone(voters), func(s raft.Server) bool { return string(s.ID) == r.cfg.ID })
	req := &raft.RequestPreVoteRequest{RPCHeader: header, Term: term}
	req.LastLogTerm, req.LastLogIndex = r.logEnd()
	answers := make(chan bool, len(others))
	for _, s := range others {
		r.spawn(func() {
			var res raft.RequestPreVoteResponse
			err := r.transport.RequestPreVote(s.ID, s.Address, req, &res)
			answers <- err == nil && res.Granted
		})
	}
	votes := 1
	for waiting := len(others); waiting > 0 && votes <= len(voters)/2; waiting-- {
		select {
		case granted := <-answers:
			if granted {
				votes++
			}
		case <-r.life.Done():
			return false
		}
	}
	return len(others) < len(voters) && votes > len(voters)/2
}
