// Package replica is a store whose commits go through hashicorp/raft. Each member applies them to a store of its own.
// The leader gets a [Term], on which an engine runs as it does on any store.
//
// Invariants:
//   - A commit is confirmed only once it is on the disks of a quorum.
//   - The state changes together with its position, in one batch, and applies each entry at most once. The log keeps
//     every entry that the state has not synced.
//   - A commit is applied only in the term of its stamp, and only directly behind the one before it.
//   - A member that holds data answers no other cluster, and one that began empty has no vote until it has caught up.
//   - After a failure of its disk, nothing that a member does reaches another.
package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

// State is the store that commits are applied to.
type State interface {
	storage.Store
	storage.Snapshotter
}

// Stores is all that a member keeps.
type Stores struct {
	State     State
	Log       storage.Store
	Snapshots raft.SnapshotStore
}

// Close closes the stores.
func (s Stores) Close() error { return errors.Join(s.Log.Close(), s.State.Close()) }

// Config is what a replica is given. Every field must be set.
type Config struct {
	ID, Addr string
	// Timeout is how long a follower goes without a leader's word before it stands for election, give or take.
	Timeout time.Duration
	// TrimBytes is how much of the log gathers between two trims. That much also stays, for members that are behind.
	TrimBytes int64
	// BufferBytes is how much of the log stays in memory.
	BufferBytes int64
	// MinFreeBytes is the free space at which the leader's engine stops sends. Unless it is positive, no disk is spared.
	MinFreeBytes int64
	Network      Network
	Logger       *slog.Logger
}

// Replica is one member.
type Replica struct {
	cfg       Config
	stores    Stores
	raft      *raft.Raft
	log       *logStore
	machine   *machine
	transport *transport
	watchdog  *watchdog
	peers     peers
	learner   atomic.Bool
	// selfNominated is set if the last TimeoutNow has come from Campaign, and not from a leader.
	selfNominated atomic.Bool
	// campaigning keeps heartbeats out while Campaign acts on there being no leader.
	campaigning sync.RWMutex
	// turn is held while Raft deals with a request other than a heartbeat, and while the member changes its cluster.
	turn chan struct{}
	// reconfiguring is held while Raft's configuration is read, edited and stored.
	reconfiguring sync.Mutex

	life    context.Context // ends, with the reason, when the replica closes or fails
	end     context.CancelCauseFunc
	changes chan raft.Observation
	calls   sync.WaitGroup // and goroutines that may wait for Raft, which leaves some unanswered when it shuts down
	calling sync.Mutex     // orders their start and the end of life
}

// Open starts a member. It owns the stores if it succeeds. One without a past waits for Bootstrap, or for a leader.
func Open(s Stores, cfg Config) (*Replica, error) {
	r, err := load(s, cfg)
	if err != nil {
		return nil, err
	}
	err = r.reconcile()
	if err == nil {
		r.raft, err = raft.NewRaft(r.raftConfig(), fsm{r.machine, r}, r.log, r.log, s.Snapshots, r.transport)
	}
	if err != nil {
		r.end(err)
		return nil, errors.Join(err, r.transport.Close())
	}
	r.log.owner.Store(r.raft)
	r.changes = make(chan raft.Observation, 1)
	r.raft.RegisterObserver(raft.NewObserver(r.changes, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	r.spawn(r.trim)
	r.spawn(r.pollMembers)
	r.spawn(r.watchDisk)
	if err := r.Err(); err != nil {
		r.stopRaft()
		return nil, err
	}
	return r, nil
}

func load(s Stores, cfg Config) (r *Replica, err error) {
	r = &Replica{cfg: cfg, stores: s, watchdog: newWatchdog(), turn: make(chan struct{}, 1)}
	r.peers.timeout, r.peers.byID = cfg.Timeout, map[raft.ServerID]peer{}
	r.life, r.end = context.WithCancelCause(context.Background())
	r.log, err = openLog(r.watchdog.watch(s.Log), cfg.BufferBytes, r.Fail)
	if err != nil {
		return nil, err
	}
	if err := r.checkID(); err != nil {
		return nil, err
	}
	state := watchedState{r.watchdog.watch(s.State), s.State}
	r.machine, err = openMachine(r.life, state, r.Fail)
	if err != nil {
		return nil, err
	}
	r.transport = newTransport(r)
	return r, nil
}

func (r *Replica) raftConfig() *raft.Config {
	c, timeout := raft.DefaultConfig(), r.cfg.Timeout
	c.LocalID, c.Logger, c.NoLegacyTelemetry = raft.ServerID(r.cfg.ID), newLogger(r.cfg.Logger), true
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout, c.CommitTimeout = timeout, timeout, timeout*9/10, timeout/5
	c.MaxAppendEntries = 16 // an entry is a whole commit of the engine
	c.ShutdownOnRemove = false
	// The state outlives the process, and trim takes the snapshots.
	c.NoSnapshotRestoreOnStart, c.SnapshotThreshold, c.SnapshotInterval = true, 1<<62, 1000*time.Hour
	return c
}

func (r *Replica) reconfigure(edit func(*raft.ReloadableConfig)) {
	r.reconfiguring.Lock()
	defer r.reconfiguring.Unlock()
	c := r.raft.ReloadableConfig()
	edit(&c)
	_ = r.raft.ReloadConfig(c) // It refuses only values out of range.
}

// Fail stops a member whose disk has let it down. Nothing that Raft does afterwards reaches another member.
func (r *Replica) Fail(cause error) {
	r.end(fmt.Errorf("%w: the node has failed: %w", errs.ErrUnavailable, cause))
}

// CanReopen reports whether Reopen may mend the failure of the replica.
func (r *Replica) CanReopen() bool {
	_, state := r.stores.State.(storage.Reopener)
	_, log := r.stores.Log.(storage.Reopener)
	return state && log && !Permanent(r.Err())
}

// Reopen stops a replica for which CanReopen holds, and returns its successor, which then owns the stores. It waits for a
// disk that hangs, and may be repeated if it fails.
func (r *Replica) Reopen() (*Replica, error) {
	r.stopRaft()
	for _, store := range []storage.Store{r.stores.State, r.stores.Log} {
		if err := store.(storage.Reopener).Reopen(); err != nil {
			return nil, err
		}
	}
	return Open(r.stores, r.cfg)
}

// Permanent reports whether a failure would come again if the stores were opened again.
func Permanent(err error) bool {
	return slices.ContainsFunc([]error{storage.ErrCorrupt, storage.ErrForeign, errs.ErrInvalid, errOutdated}, func(kind error) bool {
		return errors.Is(err, kind)
	})
}

// Done returns a channel that is closed once the replica is closed or has failed.
func (r *Replica) Done() <-chan struct{} { return r.life.Done() }

// Err returns nil until Done is closed, and then why.
func (r *Replica) Err() error { return context.Cause(r.life) }

// Changes yields after the leader may have changed. It suits one receiver.
func (r *Replica) Changes() <-chan raft.Observation { return r.changes }

// Leader returns the leader as far as this member knows, or empty strings.
func (r *Replica) Leader() (id, addr string) {
	if r.Err() != nil {
		return "", ""
	}
	address, leader := r.raft.LeaderWithID()
	return string(leader), string(address)
}

// enterCall returns an error once the replica has ended. Otherwise stopRaft waits for the caller's Done on calls.
func (r *Replica) enterCall() error {
	r.calling.Lock()
	defer r.calling.Unlock()
	if err := r.Err(); err != nil {
		return err
	}
	r.calls.Add(1)
	return nil
}

// spawn runs f in a goroutine that stopRaft waits for, unless the replica has ended.
func (r *Replica) spawn(f func()) {
	r.calling.Lock()
	defer r.calling.Unlock()
	if r.Err() == nil {
		r.calls.Go(f)
	}
}

// await starts something in Raft, and waits for it.
func (r *Replica) await(start func() raft.Future) error {
	if err := r.enterCall(); err != nil {
		return err
	}
	defer r.calls.Done()
	return start().Error()
}

// pause reports whether the replica has outlived it.
func (r *Replica) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.life.Done():
		return false
	}
}

// waitFor reports whether something has come true within dialTime. A request waits like this rather than fail, since after
// a few failures Raft would leave a member waiting for up to 10 s.
func (r *Replica) waitFor(condition func() bool) bool {
	for began := time.Now(); !condition(); {
		if !r.pause(r.cfg.Timeout/10) || time.Since(began) > dialTime*r.cfg.Timeout {
			return false
		}
	}
	return true
}

// Close stops the member, and closes its stores.
func (r *Replica) Close() error {
	r.stopRaft()
	return r.stores.Close()
}

func (r *Replica) stopRaft() {
	r.calling.Lock()
	r.end(fmt.Errorf("the node is %w", errs.ErrClosed))
	r.calling.Unlock()
	r.calls.Wait()
	_ = r.raft.Shutdown().Error()       // always nil
	_ = r.log.awaitSync(math.MaxUint64) // Close syncs, and reports
}

// newLogger passes Raft's log on at the debug level. It reports each failed request, and a node says itself what matters.
func newLogger(to *slog.Logger) hclog.Logger {
	if !to.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	return hclog.New(&hclog.LoggerOptions{Name: "raft", DisableTime: true, Output: slog.NewLogLogger(to.Handler(), slog.LevelDebug).Writer()})
}
