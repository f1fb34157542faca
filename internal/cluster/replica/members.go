package replica

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

// LastIndex returns where the member's history ends: at 0 while it is empty, and at 1 once it has founded a cluster.
func (r *Replica) LastIndex() uint64 { return max(r.raft.LastIndex(), r.Applied()) }

// Learner reports whether the member began empty, and has yet to be told that it has caught up.
func (r *Replica) Learner() bool { return r.learner.Load() }

// AllowVote lets a learner vote.
func (r *Replica) AllowVote() {
	if r.Learner() && r.log.Set(learnerKey, nil) == nil {
		r.learner.Store(false)
	}
}

// Committed returns the index up to which this member knows the log to be committed.
func (r *Replica) Committed() uint64 { return r.raft.CommitIndex() }

const unknownLag = -1

// Members describes the cluster as this member knows it. Only the leader knows how the others fare, and it knows the lag
// only of those that have answered since it took over.
func (r *Replica) Members() mqtype.ClusterStats {
	stats := mqtype.ClusterStats{Node: r.cfg.ID}
	stats.Leader, _ = r.Leader()
	stats.LogTerm, stats.LogIndex = r.logEnd()
	followed := r.raft.LastContact() // when it last heard from another leader, or stepped down
	for _, s := range r.servers() {
		m := mqtype.MemberStats{ID: string(s.ID), Addr: string(s.Address), Voter: s.Suffrage == raft.Voter, Lag: unknownLag}
		if m.ID == r.cfg.ID && r.Learner() {
			m.Voter = false
		}
		m.Reachable = m.ID == r.cfg.ID
		switch {
		case stats.Leader != r.cfg.ID:
		case m.ID == r.cfg.ID:
			m.Lag = 0
		default:
			p := r.peers.get(s.ID)
			m.Reachable, m.Problem = p.reachable(), r.problemOf(s, p)
			if !p.contact.IsZero() && !p.contact.Before(followed) {
				m.Lag = int64(max(r.Committed(), p.index) - p.index)
			}
		}
		stats.Members = append(stats.Members, m)
	}
	slices.SortFunc(stats.Members, func(a, b mqtype.MemberStats) int { return cmp.Compare(a.ID, b.ID) })
	return stats
}

func (r *Replica) servers() []raft.Server { return r.raft.GetConfiguration().Configuration().Servers }

// logEnd returns the term and index of the log's last entry, or of the snapshot that stands for it.
func (r *Replica) logEnd() (term, index uint64) {
	_, last := r.log.bounds()
	if h, ok := r.log.header(last); ok {
		return h.term, last
	}
	if list, err := r.stores.Snapshots.List(); err == nil && len(list) > 0 {
		return list[0].Term, list[0].Index
	}
	return 0, 0
}

// isQuorum reports whether this member and those voters that pass a test are a majority of the voters.
func (r *Replica) isQuorum(counts func(raft.ServerID, peer) bool) bool {
	voters, counted := 0, 0
	for _, s := range r.servers() {
		if s.Suffrage != raft.Voter {
			continue
		}
		voters++
		if string(s.ID) == r.cfg.ID || counts(s.ID, r.peers.get(s.ID)) {
			counted++
		}
	}
	return counted > voters/2
}

// AskMembers is Members, with the addresses that are dialled, after asking each reachable voter whether it would vote. Raft
// lists a learner as a voter from the start if it is a founder or has lost its disk, and whoever trusted that and stopped
// the leader could be left without a quorum.
func (r *Replica) AskMembers(ctx context.Context) mqtype.ClusterStats {
	var all sync.WaitGroup
	stats := r.Members()
	for i := range stats.Members {
		m := &stats.Members[i]
		m.Addr = r.addressOf(raft.ServerID(m.ID), raft.ServerAddress(m.Addr))
		if m.Voter && m.Reachable && m.ID != r.cfg.ID {
			all.Go(func() {
				report, ok := r.ask(ctx, raft.ServerID(m.ID), raft.ServerAddress(m.Addr))
				m.Voter, m.Reachable = !report.GetLearner(), ok
			})
		}
	}
	all.Wait()
	return stats
}

// Member returns one of Members.
func (r *Replica) Member(id string) (m mqtype.MemberStats, err error) {
	for _, m := range r.Members().Members {
		if m.ID == id {
			return m, nil
		}
	}
	return m, fmt.Errorf("member %.64q %w", id, errs.ErrNotFound)
}

// Admit adds a member, or changes whether it votes. The leader calls it.
func (r *Replica) Admit(id, addr string, voter bool) error {
	switch m, err := r.Member(id); {
	case err != nil && !voter:
		if err := r.freeAddress(addr); err != nil {
			return err
		}
		return r.await(func() raft.Future { return r.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(addr), 0, 0) })
	case voter && !m.Voter:
		return r.await(func() raft.Future {
			return r.raft.AddVoter(raft.ServerID(id), raft.ServerAddress(cmp.Or(m.Addr, addr)), 0, 0)
		})
	case m.Voter && !voter:
		if _, err := r.quorumWithout(id); err != nil {
			return err
		}
		return r.await(func() raft.Future { return r.raft.DemoteVoter(raft.ServerID(id), 0, 0) })
	}
	return nil
}

// freeAddress records the present address of a member that has moved away from addr, since Raft lets no two members have the same.
func (r *Replica) freeAddress(addr string) error {
	for _, s := range r.servers() {
		if string(s.Address) != addr {
			continue
		}
		present := r.addressOf(s.ID, s.Address)
		if present == addr {
			return fmt.Errorf("%w: the leader, %q, has %s as the address of member %q; give it that member's new address in its peers, or remove the member",
				errs.ErrConflict, r.cfg.ID, addr, s.ID)
		}
		// AddNonvoter changes only the address of a member, and leaves it its vote.
		if err := r.await(func() raft.Future { return r.raft.AddNonvoter(s.ID, raft.ServerAddress(present), 0, 0) }); err != nil {
			return fmt.Errorf("record that member %q has moved from %s to %s: %w", s.ID, addr, present, err)
		}
	}
	return nil
}

// HandOver passes the leadership on, if this member has it and the others can do without it.
func (r *Replica) HandOver() {
	if leader, _ := r.Leader(); leader != r.cfg.ID {
		return
	}
	voters := len(otherVoters(r.Members(), r.cfg.ID)) + 1
	if ready := r.readyVoters(r.cfg.ID); len(ready) > voters/2 {
		_ = r.transferTo(ready) // or else they hold an election
	}
}

// HandOverTo passes the leadership to a voter that is Ready.
func (r *Replica) HandOverTo(id string) error {
	m, err := r.Member(id)
	if err != nil {
		return err
	}
	return r.transferTo([]mqtype.MemberStats{m})
}

// readyLag is the most commits that a member may lack and be Ready.
const readyLag = 16

// Ready returns the voters that could take over at once, as far as the leader knows without asking. It is among them itself.
func (r *Replica) Ready() (ids []string) {
	for _, m := range r.Members().Members {
		p := r.peers.get(raft.ServerID(m.ID))
		if m.Voter && m.Reachable && m.Lag >= 0 && m.Lag <= readyLag && !p.withheld && !p.report.GetLearner() && p.report.GetProblem() == "" {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// transferTo passes the leadership to the best of some voters. Raft's own choice may be one that would not stand.
func (r *Replica) transferTo(voters []mqtype.MemberStats) error {
	best := slices.MinFunc(voters, func(a, b mqtype.MemberStats) int {
		return cmp.Or(cmp.Compare(len(a.Problem), len(b.Problem)), cmp.Compare(uint64(a.Lag), uint64(b.Lag))) // an unknown lag is the worst
	})
	return r.await(func() raft.Future {
		return r.raft.LeadershipTransferToServer(raft.ServerID(best.ID), raft.ServerAddress(best.Addr))
	})
}

// Remove takes a member out. The leader calls it.
func (r *Replica) Remove(id string) error {
	if _, err := r.Member(id); err != nil {
		return err
	}
	ready, err := r.quorumWithout(id)
	if err != nil {
		return err
	}
	if id == r.cfg.ID { // the caller asks its successor, which is still there to answer afterwards
		return fmt.Errorf("%w: the leader has to hand over first: %w", errs.ErrUnavailable, cmp.Or(r.transferTo(ready), errDeposed))
	}
	if err := r.await(func() raft.Future { return r.raft.RemoveServer(raft.ServerID(id), 0, 0) }); err != nil {
		return fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, err)
	}
	return nil
}

func otherVoters(cluster mqtype.ClusterStats, id string) []mqtype.MemberStats {
	return slices.DeleteFunc(cluster.Members, func(m mqtype.MemberStats) bool { return !m.Voter || m.ID == id })
}

// readyVoters returns the members other than id that are reachable, have caught up, and have room for new entries.
func (r *Replica) readyVoters(id string) []mqtype.MemberStats {
	return slices.DeleteFunc(otherVoters(r.AskMembers(r.life), id), func(m mqtype.MemberStats) bool {
		return !m.Reachable || r.peers.get(raft.ServerID(m.ID)).withheld
	})
}

// quorumWithout returns the ready voters other than id, or an error if those would be no quorum once it has gone.
func (r *Replica) quorumWithout(id string) ([]mqtype.MemberStats, error) {
	voters := len(otherVoters(r.Members(), id)) // a learner raises the quorum, though it does not help to reach it
	ready := r.readyVoters(id)
	if len(ready) <= voters/2 {
		return nil, fmt.Errorf("%w: without member %q, %d of %d voters would be reachable and caught up, which is no quorum", errs.ErrConflict, id, len(ready), voters)
	}
	return ready, nil
}
