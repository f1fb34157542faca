package node

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/server"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/internal/shard/host"
)

// leadership is one run of a shard's engine on its leader.
type leadership struct {
	replica *replica.Replica
	term    *replica.Term
	engine  *engine.Engine
	host    *host.Host
	api     http.Handler
	report  atomic.Pointer[wire.Leadership]

	end        context.CancelFunc
	background sync.WaitGroup
}

// leading returns nil unless the member leads, and its engine is open.
func (m *member) leading() *leadership {
	if leadership := m.leadership.Load(); leadership != nil && leadership.replica.Err() == nil {
		return leadership
	}
	return nil
}

// followLeader keeps the route and the engine in line with who leads.
func (m *member) followLeader(ctx context.Context) {
	defer m.closeEngine()
	m.shard.follow("", "")
	for last := ""; ; {
		leader, addr := m.replica().Leader()
		if leader != last {
			if leader != "" {
				m.log.Info("the cluster has a leader", "leader", leader)
				m.leaderless.Store(nil)
			}
			m.shard.follow(leader, addr)
			last = leader
		}
		if l := m.leadership.Load(); l != nil && (!l.term.Current() || l.engine.Err() != nil) {
			m.check(l.term, l.engine.Err())
			m.closeEngine()
		}
		var engineDone <-chan struct{}
		if leader == m.cfg.ID && m.leadership.Load() == nil {
			m.openEngine(ctx)
			m.shard.follow(leader, addr)
		}
		if l := m.leadership.Load(); l != nil {
			engineDone = l.engine.Done()
		}
		select {
		case <-m.replica().Changes():
		case <-engineDone:
		case successor := <-m.successor:
			m.handOver(successor)
		case <-ctx.Done():
			return
		}
	}
}

// openEngine opens the engine. That is a recovery, as after a crash or a Close.
func (m *member) openEngine(ctx context.Context) {
	term, err := m.replica().Lead()
	if err != nil {
		return // the leadership has gone again
	}
	if err := m.checkRecovery(ctx); err != nil {
		m.replica().Fail(err)
		return
	}
	founding := m.replica().Applied() == 0
	e, err := engine.Open(term, m.engineConfig())
	if err != nil {
		m.check(term, err)
		return
	}
	var control *controller
	if m.shard.id == 0 {
		control, err = newController(ctx, m, e, founding)
	}
	if err != nil {
		if ctx.Err() == nil {
			m.check(term, err)
		}
		_ = e.Close() // It has served nobody.
		return
	}
	l := &leadership{replica: m.replica(), term: term, engine: e, host: m.newHost(e, false)}
	l.api = m.newServer(clusterEngine{l.host, m, control}, server.Config{Verify: term.Verify})
	l.report.Store(&wire.Leadership{Shard: wire.Narrow(m.shard.id), Term: term.Number(), Group: m.replica().Cluster()})
	ctx, l.end = context.WithCancel(ctx)
	m.leadership.Store(l)
	l.background.Go(func() { m.steward(ctx, l) })
	if control != nil {
		l.background.Go(func() { control.run(ctx) })
	}
	m.node.announced.raise()
}

// checkRecovery keeps a copy that has been recovered by mistake from serving beside the shard's leader.
func (m *member) checkRecovery(ctx context.Context) error {
	_, s := m.place()
	if s == nil || s.Group == m.replica().Cluster() || !m.isAlone() || len(s.Members) == 1 {
		return nil
	}
	m.node.askAll(ctx)
	if leader := m.shard.lastHeard().leader; leader != "" {
		return errs.Invalid("its copy has been recovered, although node %q leads the shard", leader)
	}
	return nil
}

// checkReplaced fails a member whose Raft group has been replaced by a recovered one, or the other way round. Its files stay.
func (m *member) checkReplaced() {
	if _, s := m.place(); s != nil && slices.Contains(s.Replaced, m.replica().Cluster()) {
		m.replica().Fail(errs.Invalid("since a recovery, the shard goes on from another copy"))
	}
}

func (m *member) newHost(e *engine.Engine, view bool) *host.Host {
	cfg := &m.cfg.Engine
	return host.New(e, host.Config{
		Shard: m.shard.id, Directory: m.node.peers, MaxBodyBytes: cfg.MaxBodyBytes, RequireTopics: cfg.RequireTopics, Logger: m.node.log, View: view,
	})
}

func (m *member) newServer(e clusterEngine, cfg server.Config) http.Handler {
	budgets := &m.node.budgets
	cfg.Pulse, cfg.Shards, cfg.Budget, cfg.PeerBudget = m.cfg.Pulse, m.node.shardCount, budgets.api, budgets.peers
	if m.parts == 1 && m.shard.id == 0 {
		cfg.Budget = budgets.alone
	}
	return server.New(e, cfg)
}

// check fails the replica for an error of the engine that the loss of leadership does not explain.
func (m *member) check(term *replica.Term, err error) {
	if err != nil && term.Current() {
		m.replica().Fail(err)
	}
}

func (m *member) closeEngine() {
	l := m.leadership.Swap(nil)
	if l == nil {
		return
	}
	l.end()
	_ = l.engine.Close() // if its last commit fails, the next leader recovers as from a crash
	l.host.Stop()
	l.background.Wait()
	select {
	case <-m.successor:
	default:
	}
}
