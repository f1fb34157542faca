package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/cluster/placement"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/internal/shard/host"
)

// member is a node's part in the Raft group of one shard.
//
// A failed replica is never used again. The member reopens its stores, and starts another on them. To the group that is a
// restart. The node's listener and broker outlive that, and take calls to the leader meanwhile.
type member struct {
	node  *Node
	cfg   *Config
	shard *shard
	log   *slog.Logger
	// parts is what the node's memory has been divided by for it.
	parts int

	current    atomic.Pointer[replica.Replica] // which may have failed
	leadership atomic.Pointer[leadership]      // see leading
	successor  chan string                     // takes the member to hand the leadership to
	refused    atomic.Pointer[time.Time]       // when that last failed

	leaderless  atomic.Pointer[condition] // why it has no leader, as of the last look
	joinFailure atomic.Pointer[string]    // why it could not found or join its group at its last try

	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup

	views
}

// minTrimBytes is the least that a shard's share of Config.TrimBytes comes to.
const minTrimBytes = 8 << 20

// openMember opens a shard's replica with a part of the memory. The member has yet to be started.
func (n *Node) openMember(id, parts int) (*member, error) {
	cfg := &n.cfg
	m := &member{node: n, cfg: cfg, shard: &n.shards[id], log: n.log, parts: parts, successor: make(chan string, 1)}
	if id > 0 || parts > 1 {
		m.log = n.log.With("shard", id)
	}
	cacheBytes := cfg.Engine.CacheBytes / int64(parts)
	stores, err := n.disk.Open(id, cacheBytes)
	if err != nil {
		return nil, err
	}
	if err := m.checkSingleBroker(stores.State); err != nil {
		return nil, errors.Join(err, stores.Close())
	}
	r, err := replica.Open(stores, replica.Config{
		ID: cfg.ID, Addr: cfg.Peers[cfg.ID], Timeout: cfg.Timeout, Network: shardNetwork{n.network, id}, Logger: m.log,
		TrimBytes: max(cfg.TrimBytes/int64(parts), min(cfg.TrimBytes, minTrimBytes)), BufferBytes: cacheBytes / 2, MinFreeBytes: cfg.Engine.MinFreeBytes,
	})
	if err != nil {
		return nil, errors.Join(err, stores.Close())
	}
	m.current.Store(r)
	m.life, m.end = context.WithCancel(n.life)
	m.shard.member.Store(m)
	return m, nil
}

func (m *member) start() { m.background.Go(m.run) }

// leave closes the engine, and hands over if the member leads.
func (m *member) leave() {
	m.end()
	m.background.Wait()
	if m.cfg.HandOver {
		m.replica().HandOver()
	}
}

// close needs a member that has left, or was never started.
func (m *member) close() error {
	m.end()
	m.closeViews()
	return m.replica().Close()
}

func (m *member) replica() *replica.Replica { return m.current.Load() }

// leader returns its ID as far as the replica knows, or nothing.
func (m *member) leader() string {
	id, _ := m.replica().Leader()
	return id
}

// place returns the cluster's placement and the shard's part of it, or two nils.
func (m *member) place() (*placement.Placement, *placement.Shard) {
	if p := m.node.placement.Load(); p != nil && m.shard.id < len(p.Shards) {
		return p, &p.Shards[m.shard.id]
	}
	return nil, nil
}

func (m *member) engineConfig() engine.Config {
	cfg := m.cfg.Engine
	cfg.Shard, cfg.HeldKeys = m.shard.id, host.KeysAsker(m.node.peers)
	cfg.CacheBytes /= int64(m.parts)
	return cfg
}

// maxWait is the most timeouts between two tries to reopen. The wait starts short again after a run of stableTimeouts timeouts.
const maxWait, stableTimeouts = 16, 120

// run takes part with one replica after another, until the member closes or fails for good.
func (m *member) run() {
	for wait := m.cfg.Timeout; ; wait = min(2*wait, maxWait*m.cfg.Timeout) {
		r, began := m.replica(), time.Now()
		var background sync.WaitGroup
		ctx, cancel := context.WithCancel(m.life)
		background.Go(func() { m.followLeader(ctx) })
		background.Go(func() { m.stayJoined(ctx) })
		background.Go(func() { m.monitor(ctx) })
		select {
		case <-r.Done():
		case <-m.life.Done():
		}
		cancel()
		if m.life.Err() != nil {
			background.Wait()
			return
		}
		if time.Since(began) > stableTimeouts*m.cfg.Timeout {
			wait = m.cfg.Timeout
		}
		err := r.Err()
		if m.node.Err() == nil && r.CanReopen() {
			m.log.Error("the node has failed, and will reopen its store", "error", err)
			err = m.reopen(&background, wait)
		}
		if err != nil {
			m.giveUp(err)
			m.shard.follow("", "")
			background.Wait()
			return
		}
	}
}

// giveUp fails the node if it has only this shard. Otherwise it goes on with the others.
func (m *member) giveUp(cause error) {
	switch {
	case m.life.Err() != nil:
	case !m.node.sharded():
		m.node.stop(cause)
	case m.node.Err() == nil:
		m.log.Error("the node's copy of a shard has failed, and stays down; start the node with an empty directory", "error", cause)
	}
}

// reopen replaces the failed replica, once the goroutines in the background have left it. With a disk that hangs, that waits for the disk.
func (m *member) reopen(background *sync.WaitGroup, wait time.Duration) error {
	failed := m.replica()
	ctx, cancel := context.WithCancel(m.life)
	var routing sync.WaitGroup
	routing.Go(func() { m.routeByPeers(ctx) })
	defer routing.Wait()
	defer cancel()
	background.Wait()
	m.closeViews()

	for logged := ""; directory.Sleep(m.life, wait); wait = min(2*wait, maxWait*m.cfg.Timeout) {
		r, err := failed.Reopen()
		switch {
		case err == nil:
			m.current.Store(r)
			m.log.Info("the node has reopened its store")
			return nil
		case replica.Permanent(err):
			return errors.Join(failed.Err(), err)
		case err.Error() != logged:
			logged = err.Error()
			m.log.Warn("the node cannot reopen its store yet", "error", err)
		}
	}
	return fmt.Errorf("reopen: %w", m.life.Err())
}

// routeByPeers keeps the route in line with the leader that the peers know, while the member has no replica to tell it.
func (m *member) routeByPeers(ctx context.Context) {
	m.shard.follow("", "")
	for last := ""; ; {
		leader, addr := m.leaderKnownTo(m.probe(ctx))
		if ctx.Err() == nil && leader != m.cfg.ID && leader != last {
			m.shard.follow(leader, addr)
			last = leader
		}
		if !directory.Sleep(ctx, m.cfg.Timeout/2) {
			return
		}
	}
}
