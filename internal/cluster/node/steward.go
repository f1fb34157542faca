package node

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq/internal/cluster/placement"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// A leader brings its own Raft group into line with the placement, and reports how far that is. It admits those who ask and are
// listed (service.go), removes the one that is leaving once its successor is ready, and hands over to the one that should lead.

const (
	// tenure is how many timeouts a leader stays before it hands over for the sake of balance. Whoever has just handed over to it may
	// be about to stop.
	tenure = 4
	// refusalTime is how many timeouts it waits after a hand-over has failed, since each try closes its engine.
	refusalTime = 20
)

// steward runs for as long as a leadership.
func (m *member) steward(ctx context.Context, l *leadership) {
	for began := time.Now(); ; {
		placed, pause := m.node.placed.next(), forever
		if p, s := m.place(); p != nil {
			m.removeLeaving(p, s)
			moving := m.report(l, p) || s.Moving()
			if time.Since(began) > tenure*m.cfg.Timeout || s.Leaving == m.cfg.ID {
				m.yield(s)
			}
			pause = 2 * m.cfg.Timeout
			if moving {
				pause = m.cfg.Timeout / 5
			}
		}
		if !await(ctx, placed, pause) {
			return
		}
	}
}

// mayLeave reports whether a shard can do without its leaving member.
func mayLeave(s *placement.Shard, ready []string) bool {
	return s.Leaving != "" && (s.Joining == "" || slices.Contains(ready, s.Joining))
}

func (m *member) removeLeaving(p *placement.Placement, s *placement.Shard) {
	r := m.replica()
	if _, absent := r.Member(s.Leaving); absent != nil || s.Leaving == m.cfg.ID || !mayLeave(s, r.Ready()) {
		return
	}
	if err := r.Remove(s.Leaving); err != nil {
		m.log.Debug("a member cannot leave yet", "member", s.Leaving, "version", p.Version, "error", err)
	}
}

// report tells the controller of a change, and reports whether there was one. A removal shows only once it is committed: an
// earlier leader's is by the time that this one leads, and its own is unless its term is over.
func (m *member) report(l *leadership, p *placement.Placement) bool {
	last := l.report.Load()
	next := &wire.Leadership{Shard: last.GetShard(), Term: last.GetTerm(), Group: last.GetGroup(), Version: p.Version, Ready: m.replica().Ready()}
	for _, other := range m.replica().Members().Members {
		next.Members = append(next.Members, other.ID)
		if other.Problem != "" && other.ID == p.Shards[m.shard.id].Joining {
			next.Unfit = other.ID
		}
	}
	if !l.term.Current() || proto.Equal(last, next) {
		return false
	}
	l.report.Store(next)
	m.node.reported.raise()
	return true
}

// yield has followLeader hand over, if another member should lead and can.
func (m *member) yield(s *placement.Shard) {
	ready := slices.DeleteFunc(m.replica().Ready(), func(id string) bool { return id == m.cfg.ID || id == s.Leaving || !s.Has(id) })
	successor := s.Leader
	switch refused := m.refused.Load(); {
	case refused != nil && time.Since(*refused) < refusalTime*m.cfg.Timeout:
		return
	case slices.Contains(ready, successor):
	case s.Leaving == m.cfg.ID && mayLeave(s, ready) && len(ready) > 0:
		successor = ready[0]
	default:
		return
	}
	select {
	case m.successor <- successor:
	default:
	}
}

// handOver closes the engine first, so that the next leader finds a clean stop.
func (m *member) handOver(successor string) {
	if m.leading() == nil {
		return
	}
	m.closeEngine()
	if err := m.replica().HandOverTo(successor); err != nil {
		m.refused.Store(new(time.Now()))
		m.log.Info("the leadership could not be handed over", "member", successor, "error", err)
	}
}
