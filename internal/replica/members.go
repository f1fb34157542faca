package replica

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// Cluster returns a number that tells this member's cluster from others, or zero while it has no data.
func (r *Replica) Cluster() uint64 { return r.machine.position().cluster }

// LastIndex returns where the member's log ends: at 0 while it is empty, and at 1 once it has founded a cluster.
func (r *Replica) LastIndex() uint64 { return r.raft.LastIndex() }

// Learner reports whether the member began empty, and has yet to be told that it has caught up.
func (r *Replica) Learner() bool { return r.transport.learner.Load() }

// Graduate lets a learner vote.
func (r *Replica) Graduate() {
	if r.Learner() && r.log.Set(learnerKey, nil) == nil {
		r.transport.learner.Store(false)
	}
}

// Committed returns the index up to which this member knows the log to be committed.
func (r *Replica) Committed() uint64 { return r.raft.CommitIndex() }

// Found begins a cluster, given the address of each voter. It does nothing if one has reached this member.
func (r *Replica) Found(voters map[string]string) {
	var c raft.Configuration
	for _, id := range slices.Sorted(maps.Keys(voters)) {
		c.Servers = append(c.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(voters[id])})
	}
	if r.await(func() raft.Future { return r.raft.BootstrapCluster(c) }) == nil {
		r.Graduate()
	}
}

const unknownLag = -1

// Members describes the cluster as this member knows it. Only the leader knows how the others fare, and it knows the lag
// only of those that have answered since it took over.
func (r *Replica) Members() backend.ClusterStats {
	stats := backend.ClusterStats{Node: r.cfg.ID}
	stats.Leader, _ = r.Leader()
	followed := r.raft.LastContact() // when it last heard from another leader, or stepped down
	for _, s := range r.raft.GetConfiguration().Configuration().Servers {
		m := backend.MemberStats{ID: string(s.ID), Addr: string(s.Address), Voter: s.Suffrage == raft.Voter, Lag: unknownLag}
		if m.ID == r.cfg.ID && r.Learner() {
			m.Voter = false
		}
		switch m.Reachable = m.ID == r.cfg.ID; {
		case stats.Leader != r.cfg.ID:
		case m.ID == r.cfg.ID:
			m.Lag = 0
		default:
			m.Reachable = r.transport.reachable(s.ID)
			if p := r.transport.progressOf(s.ID); !p.contact.IsZero() && !p.contact.Before(followed) {
				m.Lag = int64(max(r.Committed(), p.index) - p.index)
			}
		}
		stats.Members = append(stats.Members, m)
	}
	slices.SortFunc(stats.Members, func(a, b backend.MemberStats) int { return cmp.Compare(a.ID, b.ID) })
	return stats
}

// AskMembers is Members, with the addresses that are dialled, after asking each reachable voter whether it would vote. Raft
// lists a learner as a voter from the start if it is a founder or has lost its disk, and whoever trusted that and stopped
// the leader could be left without a quorum.
func (r *Replica) AskMembers(ctx context.Context) backend.ClusterStats {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	var all sync.WaitGroup
	stats := r.Members()
	for i := range stats.Members {
		m := &stats.Members[i]
		if m.Addr = cmp.Or(r.cfg.Network.Address(m.ID), m.Addr); m.Voter && m.Reachable && m.ID != r.cfg.ID {
			all.Go(func() {
				learner, err := r.cfg.Network.Learner(ctx, m.Addr)
				m.Voter, m.Reachable = !learner, err == nil
			})
		}
	}
	all.Wait()
	return stats
}

// Member returns one of Members.
func (r *Replica) Member(id string) (m backend.MemberStats, err error) {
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
		return r.await(func() raft.Future { return r.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(addr), 0, 0) })
	case voter && !m.Voter:
		return r.await(func() raft.Future {
			return r.raft.AddVoter(raft.ServerID(id), raft.ServerAddress(cmp.Or(m.Addr, addr)), 0, 0)
		})
	case m.Voter && !voter:
		if err := r.checkQuorumWithout(id); err != nil {
			return err
		}
		return r.await(func() raft.Future { return r.raft.DemoteVoter(raft.ServerID(id), 0, 0) })
	}
	return nil
}

// Remove takes a member out. The leader calls it.
func (r *Replica) Remove(id string) error {
	if _, err := r.Member(id); err != nil {
		return err
	} else if err := r.checkQuorumWithout(id); err != nil {
		return err
	}
	if id == r.cfg.ID { // the caller asks its successor, which is still there to answer afterwards
		return fmt.Errorf("%w: the leader has to hand over first: %w", errs.ErrUnavailable, cmp.Or(r.await(r.raft.LeadershipTransfer), errDeposed))
	}
	if err := r.await(func() raft.Future { return r.raft.RemoveServer(raft.ServerID(id), 0, 0) }); err != nil {
		return fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, err)
	}
	return nil
}

func otherVoters(cluster backend.ClusterStats, id string) (voters, reachable int) {
	for _, m := range cluster.Members {
		if m.Voter && m.ID != id {
			if voters++; m.Reachable {
				reachable++
			}
		}
	}
	return voters, reachable
}

func (r *Replica) checkQuorumWithout(id string) error {
	voters, _ := otherVoters(r.Members(), id) // a learner raises the quorum, though it does not help to reach it
	if _, able := otherVoters(r.AskMembers(r.life), id); able <= voters/2 {
		return fmt.Errorf("%w: without member %q, %d of %d voters would be reachable and caught up, which is no quorum", errs.ErrConflict, id, able, voters)
	}
	return nil
}
