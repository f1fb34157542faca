package replica

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

func (r *Replica) checkID() error {
	switch id, err := r.log.Get(idKey); {
	case err != nil:
		return err
	case id == nil:
		return r.log.Set(idKey, []byte(r.cfg.ID))
	case string(id) != r.cfg.ID:
		return fmt.Errorf("%w: the directory belongs to node %q, not %q", errs.ErrInvalid, id, r.cfg.ID)
	}
	return nil
}

// IsSingle reports whether a state is that of a broker which has never been in a cluster. Open makes such a one the
// only member of a new cluster.
func IsSingle(state storage.Store) (bool, error) {
	if _, err := state.Get(keys.Replica); !errors.Is(err, storage.ErrNotFound) {
		return false, err
	}
	return hasKeys(state)
}

// reconcile brings the stores to agree before Raft starts. A crash in any step is mended by running it again.
func (r *Replica) reconcile() error {
	single, err := IsSingle(r.stores.State)
	if err != nil {
		return err
	}
	// Founding stores term 1, in which nobody leads, and then the first entry. With the term alone it could not be repeated.
	if term, _ := r.log.GetUint64(termKey); term == 1 && r.log.last == 0 { // an error comes again below
		if err := r.log.Set(termKey, nil); err != nil {
			return err
		}
	}
	hasState, err := raft.HasExistingState(r.log, r.log, r.stores.Snapshots)
	switch {
	case err != nil:
		return err
	case single:
		// A log that starts behind a snapshot makes each new member ask for that.
		if err := r.recordSnapshot(2, 1); err != nil {
			return err
		}
		return r.machine.write(new(storage.Batch), position{index: 2, cluster: newCluster()}, storage.Synced)
	case hasState && !r.machine.stored:
		return fmt.Errorf("%w: the node has a Raft log, but not its data; empty the directory, and it catches up", storage.ErrCorrupt)
	case !hasState:
		if err := r.machine.write(new(storage.Batch), r.machine.position(), storage.Synced); err != nil {
			return err
		}
		if err := r.log.Set(learnerKey, []byte{1}); err != nil {
			return err
		}
	}
	learner, err := r.log.Get(learnerKey)
	r.learner.Store(len(learner) > 0)
	if err := errors.Join(err, r.finishInstalling()); err != nil {
		return err
	}
	if err := r.inferCluster(); err != nil {
		return err
	}
	return r.replay()
}

// replay applies again what the state has lost in a crash. Raft would do so only once there is a leader.
func (r *Replica) replay() error {
	applied, err := r.log.GetUint64(appliedKey)
	if err != nil {
		return err
	}
	r.log.applied.Store(applied)
	return r.log.commands(r.Applied(), applied, func(entry *raft.Log) error {
		if err := r.machine.apply(entry); !errors.Is(err, errStaleCommand) {
			return err
		}
		return nil
	})
}

func (r *Replica) alone() raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(r.cfg.ID), Address: raft.ServerAddress(r.cfg.Addr)}}}
}

func (r *Replica) recordSnapshot(index, term uint64) error {
	sink, err := r.stores.Snapshots.Create(raft.SnapshotVersionMax, index, term, r.alone(), 1, r.transport)
	if err != nil {
		return err
	}
	return sink.Close()
}

// noteSnapshot returns the latest snapshot, which is zero if there is none. If that came from a leader, the entries that
// it covers are dropped, since they may be of a lost branch. Those after it stay: Raft goes on counting on them.
func (r *Replica) noteSnapshot() (latest raft.SnapshotMeta, err error) {
	list, err := r.stores.Snapshots.List()
	if err != nil || len(list) == 0 {
		return latest, err
	}
	latest = *list[0]
	r.log.cover(latest.Index)
	if first, _ := r.log.bounds(); latest.Size > 0 && first != 0 && first <= latest.Index {
		err = r.log.DeleteRange(first, latest.Index)
	}
	return latest, err
}

// finishInstalling goes on with a snapshot that had arrived when the process died.
func (r *Replica) finishInstalling() error {
	latest, err := r.noteSnapshot()
	if first, _ := r.log.bounds(); err == nil && first > latest.Index+1 { // Raft would panic
		return fmt.Errorf("%w: the snapshot before the Raft log is missing; empty the directory, and the node catches up", storage.ErrCorrupt)
	} else if err != nil || latest.Size == 0 || r.machine.position().index >= latest.Index {
		return err
	}
	_, content, err := r.stores.Snapshots.Open(latest.ID)
	if err != nil {
		return err
	}
	return errors.Join(r.machine.Restore(content), content.Close())
}

// Recover makes a stopped member the only one of a new cluster, with all that its log holds. It needs no Network,
// and leaves the stores open.
func Recover(s Stores, cfg Config) error {
	cfg.Network = offline{}
	r, err := load(s, cfg)
	if err != nil {
		return err
	}
	defer r.transport.Close()
	if err := r.finishInstalling(); err != nil {
		return err
	}
	if hasState, err := raft.HasExistingState(r.log, r.log, r.stores.Snapshots); err != nil {
		return err
	} else if !hasState || r.Applied() == 0 && r.log.last < 2 {
		return fmt.Errorf("%w: the directory holds no data of a cluster", errs.ErrInvalid)
	}
	p := r.machine.position()
	p.cluster = newCluster()                                      // first, so that the old members can never mix their past with this one
	p.index = min(p.index, max(r.log.last, r.log.coveredIndex())) // a state that is ahead of the log would skip new entries
	if err := r.machine.write(new(storage.Batch), p, storage.Synced); err != nil {
		return err
	}
	if err := raft.RecoverCluster(r.raftConfig(), inPlace{fsm{r.machine, r}}, r.log, r.log, unread{s.Snapshots}, r.transport, r.alone()); err != nil {
		return errors.Join(err, r.Err())
	}
	return errors.Join(r.Err(), r.log.Set(learnerKey, nil))
}

// inPlace and unread keep RecoverCluster from restoring the state from itself.
type (
	inPlace struct{ fsm }
	unread  struct{ raft.SnapshotStore }
)

func (inPlace) Restore(io.ReadCloser) error { return nil }

func (unread) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return nil, io.NopCloser(strings.NewReader("")), nil
}

type offline struct{ Network }

func (offline) Address(string) string { return "" }
