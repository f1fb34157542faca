package replica

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

var errNoCopy = fmt.Errorf("%w: this node has no whole copy of the data yet", errs.ErrUnavailable)

// engineKeys is the part of a state that belongs to the engine.
type engineKeys struct{ storage.Store }

func (e engineKeys) Get(key []byte) ([]byte, error) {
	if bytes.HasPrefix(key, keys.Replica) {
		return nil, storage.ErrNotFound
	}
	return e.Store.Get(key)
}

func (e engineKeys) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	if r.End == nil || bytes.Compare(r.End, keys.Replica) > 0 {
		r.End = keys.Replica
	}
	return e.Store.Scan(r, visit)
}

// View returns this member's copy as it is now. Close it before the replica.
//
// A member that has started and not heard from a leader cannot tell whether the end of its log has been committed. Its
// copy then includes that, as it would after Recover.
func (r *Replica) View() (storage.Store, error) {
	if r.Committed() == 0 {
		return r.viewWithLog()
	}
	state, err := r.machine.view()
	return engineKeys{state}, err
}

// Applied rises with each commit that this member has applied.
func (r *Replica) Applied() uint64 { return r.machine.position().index }

// Term is the leader's store. Whatever it applies is on the disks of a quorum, at any durability.
type Term struct {
	engineKeys
	replica  *Replica
	last     stamp
	began    time.Time
	verified atomic.Int64 // how long after began this member is last known to have led
}

// Lead returns the store of a member that is the leader, once it has applied all that came before.
func (r *Replica) Lead() (*Term, error) {
	t := &Term{engineKeys: engineKeys{r.machine.state}, replica: r, began: time.Now()}
	t.last = stamp{term: r.raft.CurrentTerm(), epoch: max(rand.Uint64(), 1)}
	if err := t.barrier(); err != nil {
		return nil, err
	}
	return t, nil
}

// Number returns Raft's for the term.
func (t *Term) Number() uint64 { return t.last.term }

// Current reports whether the term is not known to be over.
func (t *Term) Current() bool { return t.replica.leadsIn(t.last.term) }

// Verify returns nil if a quorum has followed this leader too recently to have elected another.
func (t *Term) Verify() error {
	since := time.Now().Add(-t.replica.cfg.Timeout / 2)
	if t.Current() && (t.began.Add(time.Duration(t.verified.Load())).After(since) || t.followedSince(since)) {
		return nil
	}
	return t.barrier()
}

// followedSince reports whether a quorum has accepted requests that were made after a time. Heartbeats count, so this
// holds while a barrier would wait behind a large commit.
func (t *Term) followedSince(since time.Time) bool {
	return t.replica.isQuorum(func(_ raft.ServerID, p peer) bool { return p.term == t.last.term && p.followed.After(since) })
}

// barrier commits an empty entry. Raft's own VerifyLeader would count the members that have no vote.
func (t *Term) barrier() error {
	return t.commit(func() raft.Future { return t.replica.raft.Barrier(0) })
}

var errDeposed = errors.New("this node is no longer the leader")

func (t *Term) commit(start func() raft.Future) error {
	for t.Current() {
		began := time.Since(t.began)
		err := t.replica.await(start)
		if errors.Is(err, raft.ErrLeadershipTransferInProgress) { // nothing is logged, and the transfer may yet fail
			t.replica.pause(t.replica.cfg.Timeout / 50)
			continue
		}
		if err == nil && t.replica.raft.CurrentTerm() == t.last.term {
			t.verified.Store(int64(began))
		}
		return err
	}
	return errDeposed
}

// Apply takes one caller at a time.
func (t *Term) Apply(b *storage.Batch, _ storage.Durability) error {
	if len(b.Ops()) == 0 {
		return nil
	}
	return split(b, t.commitOps)
}

func (t *Term) commitOps(ops ...storage.Op) error {
	t.last.seq++
	var applied raft.ApplyFuture
	if err := t.commit(func() raft.Future {
		applied = t.replica.raft.Apply(encodeEntry(t.last, ops), 0)
		return applied
	}); err != nil {
		return err
	}
	err, _ := applied.Response().(error)
	return err
}

// Get never shows what a later leader has written, and nor does Scan.
func (t *Term) Get(key []byte) ([]byte, error) {
	value, err := t.engineKeys.Get(key)
	if !t.Current() {
		return nil, errDeposed
	}
	return value, err
}

func (t *Term) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	err := t.engineKeys.Scan(r, func(key, value []byte) bool { return t.Current() && visit(key, value) })
	if !t.Current() {
		return errDeposed
	}
	return err
}

// Snapshot returns the engine's keys as they are now.
func (t *Term) Snapshot() (storage.Store, error) {
	state, err := t.replica.machine.view()
	if err == nil && !t.Current() {
		return nil, errors.Join(errDeposed, state.Close())
	}
	return engineKeys{state}, err
}

func (*Term) Sync() error { return nil }

// Close leaves the replica open.
func (*Term) Close() error { return nil }
