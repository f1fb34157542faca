package replica

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/storage"
)

// Raft takes two entries with the same index and term for the same entry, which holds only within one cluster. So a
// cluster has a random number, which its founder draws. Every other member stores it before it answers its first request,
// and from its first entry on answers no request that comes with another. Until then it may change clusters.
//
// A cluster that was founded in format 1 has the epoch of its first commit as its number, and zero before that.

// ErrOtherCluster is the answer to a member of another cluster.
var ErrOtherCluster = errors.New("the two nodes hold the data of different clusters; empty the directory of the one that is to join")

func newCluster() uint64 { return max(rand.Uint64(), 1) }

// Cluster returns the number of the cluster whose data the member holds, or zero while it holds none.
func (r *Replica) Cluster() uint64 {
	if r.empty() {
		return 0
	}
	return r.machine.position().cluster
}

func (r *Replica) empty() bool { return r.LastIndex() == 0 && !r.machine.position().partial }

// Accepts reports whether the member may answer one of a given cluster.
func (r *Replica) Accepts(cluster uint64) bool {
	own := r.Cluster()
	return own == 0 || own == cluster
}

// enter makes an empty member one of a cluster, in which it has yet to earn its vote. The caller has the turn.
func (r *Replica) enter(cluster uint64) error {
	if !r.empty() || r.machine.position().cluster == cluster {
		return nil
	}
	if err := r.log.Set(learnerKey, []byte{1}); err != nil {
		return err
	}
	r.learner.Store(true)
	return r.machine.write(new(storage.Batch), position{cluster: cluster}, storage.Synced)
}

// takeTurn returns an error, or else the caller owes an endTurn.
func (r *Replica) takeTurn() error {
	select {
	case r.turn <- struct{}{}:
		return nil
	case <-r.life.Done():
		return r.Err()
	}
}

func (r *Replica) endTurn() { <-r.turn }

// Bootstrap begins a cluster, given the address of each voter. Only one of them calls it, and the others learn of the cluster
// in its first election. It does nothing unless the member is empty.
func (r *Replica) Bootstrap(voters map[string]string) error {
	if err := r.takeTurn(); err != nil {
		return err
	}
	defer r.endTurn()
	if !r.empty() {
		return nil
	}
	if r.raft.CurrentTerm() > 0 {
		return errors.New("it has been in touch with another cluster, and so founds none; empty its directory if that cluster is gone")
	}
	if err := r.enter(newCluster()); err != nil {
		return err
	}
	r.AllowVote()
	var c raft.Configuration
	for _, id := range slices.Sorted(maps.Keys(voters)) {
		c.Servers = append(c.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(voters[id])})
	}
	return r.await(func() raft.Future { return r.raft.BootstrapCluster(c) })
}

var errStop = errors.New("found")

// inferCluster gives its number to a member that was founded in format 1, and whose state has lost all commits in a crash.
func (r *Replica) inferCluster() error {
	p := r.machine.position()
	if p.cluster != 0 {
		return nil
	}
	err := r.log.commands(0, r.log.last, func(entry *raft.Log) error {
		next, err := decodeEntry(entry, r.machine.state, p, new(storage.Batch))
		if errors.Is(err, errStaleCommand) {
			return nil
		}
		p.cluster = next.cluster
		return cmp.Or(err, errStop)
	})
	if errors.Is(err, errStop) {
		return r.machine.write(new(storage.Batch), p, storage.Synced)
	} else if err != nil {
		return fmt.Errorf("read the first commit: %w", err)
	}
	return nil
}
