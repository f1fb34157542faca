package failover

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/remote"
)

var (
	shardFaults = flag.Int("shard-faults", len(outages), "how many faults strike the cluster with shards")
	firstShards = flag.Int("shards", 3, "how many shards it has at first")
)

const (
	maxShards, replicas = 6, 3
	electionTimeout     = 300 * time.Millisecond
)

// storm strikes a cluster of five nodes while it removes and adds them, raises the number of shards, and grows topics. A fault does
// not wait for the cluster to get over the last one.
type storm struct {
	t      *testing.T
	random *rand.Rand
	nodes  nodes
	load   *growingLoad
	view   *mq.Broker

	asked   int             // the most shards that a node has asked for
	seen    mq.ClusterStats // at the last look that had an answer
	leaving *node
	removed chan struct{} // closed once that has been
	counts  map[string]int
}

func TestFaultsOnShards(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	s := &storm{t: t, random: rand.New(rand.NewPCG(seed, 0)), asked: *firstShards, counts: map[string]int{}}
	s.nodes = startNodes(t, nodeConfig{Shards: s.asked, Replicas: replicas, ElectionTimeout: electionTimeout}, "a", "b", "c", "d", "e")
	s.view = s.nodes.dial(remote.Options{})
	s.awaitRest()
	l := startGrowingLoad(t, s.nodes, seed)
	s.load = l
	defer l.record(func(h *history) { saveHistory(t, h) })

	for round := 0; round < *shardFaults; {
		for _, i := range s.random.Perm(len(outages))[:min(len(outages), *shardFaults-round)] {
			round++
			s.replaceNode()
			s.strike(round, outages[i])
		}
	}
	await(t, "the last node to be removed has joined again", s.rejoin)
	s.awaitRest()
	l.awaitBackup()
	l.producing.stop()
	awaitDrained(t, s.view)
	l.consuming.stop()

	verified, err := s.view.Verify(t.Context())
	assert.NoError(t, err)
	assert.Zero(t, verified.Half+int64(verified.PendingTxs), "%+v", verified)
	h := &l.history
	h.Copies = readCopies(t, s.nodes, readCopy)
	for _, n := range s.nodes {
		n.close()
	}
	s.counts["backups"] = len(l.backups)
	s.describe(h)
	assertSound(t, "the cluster", h, checks)
	for _, taken := range l.backups {
		l.checkBackup(t, taken)
	}
}

// replaceNode keeps shards moving. It begins to remove a node if none moves, and has one that is removed join again.
func (s *storm) replaceNode() {
	next := s.nodes[s.random.IntN(len(s.nodes))]
	if s.leaving != nil {
		_ = s.rejoin() // or else its shards are still moving
		return
	}
	if s.look(); len(s.seen.Members) < len(s.nodes) || !balanced(s.seen) {
		return
	}
	removed := make(chan struct{})
	s.leaving, s.removed = next, removed
	s.load.producing.Go(func() {
		defer close(removed)
		s.load.insist(func(ctx context.Context) error {
			if err := cluster.Remove(ctx, s.view, next.config.ID); !errors.Is(err, mq.ErrNotFound) {
				return err
			}
			return nil // An earlier try has done it, while the cluster had one shard.
		})
	})
}

// rejoin starts the node that has been removed with an empty directory. It returns an error if the removal is under way.
func (s *storm) rejoin() error {
	if s.leaving == nil {
		return nil
	}
	select {
	case <-s.removed:
	default:
		return fmt.Errorf("node %s is still being removed from %+v", s.leaving.config.ID, s.seen)
	}
	s.t.Logf("at %.3fs: %s has been removed, and joins again", s.load.now().Seconds(), s.leaving.config.ID)
	s.leaving.kill()
	require.NoError(s.t, os.RemoveAll(s.leaving.config.Dir))
	s.leaving.start()
	s.leaving = nil
	s.counts["nodes removed and added"]++
	return nil
}

// look returns a shard that is moving just now, or nil.
func (s *storm) look() *mq.ShardStats {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
	defer cancel()
	stats, err := s.view.Stats(ctx)
	if err != nil {
		return nil
	}
	s.seen = stats.Cluster
	if i := slices.IndexFunc(s.seen.Shards, moving); i >= 0 {
		return &s.seen.Shards[i]
	}
	return nil
}

func moving(s mq.ShardStats) bool { return s.Joining != "" || s.Leaving != "" }

// balanced reports whether no shard moves, each of several has its replicas, and no node has two more than another.
func balanced(c mq.ClusterStats) bool {
	held := make([]int, len(c.Members))
	for _, s := range c.Shards {
		if moving(s) || len(c.Shards) > 1 && len(s.Members) != replicas {
			return false
		}
		for i, m := range c.Members {
			if slices.Contains(s.Members, m.ID) {
				held[i]++
			}
		}
	}
	return len(held) > 0 && slices.Max(held)-slices.Min(held) < 2
}

// strike aims a fault at a move if it sees one soon, and at a step of growth, which it begins. One fault in six hits two nodes, and so
// takes the quorum of some shards.
func (s *storm) strike(round int, f fault) {
	order, aim, hitsTwo := s.random.Perm(len(s.nodes)), s.random.IntN(4), s.random.IntN(6) == 0
	lead, length := time.Duration(s.random.IntN(30))*time.Millisecond, time.Duration(100+s.random.IntN(900))*time.Millisecond
	var move *mq.ShardStats
	for until := time.Now().Add(300 * time.Millisecond); move == nil && time.Now().Before(until); time.Sleep(20 * time.Millisecond) {
		move = s.look()
	}
	select {
	case s.load.growth <- min(len(s.seen.Shards), maxTopicShards):
		time.Sleep(lead)
	default:
	}
	victims := nodes{s.nodes[order[0]]}
	if move != nil {
		if id := []string{move.Leader, move.Joining, move.Leaving, s.seen.Leader}[aim]; id != "" {
			victims[0] = s.nodes.find(id)
		}
	}
	if second := s.nodes[order[1]]; hitsTwo && second != victims[0] {
		victims = append(victims, second)
	}
	var ids []string
	for _, n := range victims {
		f.inject(n)
		ids = append(ids, n.config.ID)
	}
	growing := s.load.growing.Load()
	s.t.Logf("%d at %.3fs: %s of %v for %v; growing %t, moving %+v", round, s.load.now().Seconds(), f.name, ids, length, growing, move)
	s.count("faults", true)
	s.count("faults of two nodes", len(victims) > 1)
	s.count("faults during a move", move != nil)
	s.count("faults during a topic's growth", growing)
	s.count("faults during a move or a topic's growth", move != nil || growing)

	time.Sleep(length)
	if victims[0].cmd == nil && s.asked < maxShards { // It is about to be started.
		s.asked++
		victims[0].config.Shards = s.asked
		s.counts["shards added"]++
	}
	for _, n := range victims {
		f.heal(n)
	}
	s.load.awaitSend(anyNode, s.load.now())
}

func (s *storm) count(what string, happened bool) {
	if happened {
		s.counts[what]++
	}
}

// awaitRest returns once the cluster has all its nodes and shards, and the moves have ended.
func (s *storm) awaitRest() {
	unwell := func(m mq.MemberStats) bool { return !m.Voter || !m.Reachable || m.Problem != "" }
	await(s.t, "the cluster is at rest", func() error {
		stats, err := s.view.Stats(s.t.Context())
		c := stats.Cluster
		whole := len(c.Members) == len(s.nodes) && len(c.Shards) == s.asked
		if err == nil && (!whole || !balanced(c) || slices.ContainsFunc(c.Members, unwell) || slices.ContainsFunc(c.Shards, leaderless)) {
			return fmt.Errorf("%+v", c)
		}
		return err
	})
}

// describe logs what has happened, and fails if the run has missed its point.
func (s *storm) describe(h *history) {
	across := func(records []record) bool { return len(index(records, func(r record) int { return r.Shard })) > 1 }
	stored := h.stored()
	for _, send := range h.Sends {
		var records []record
		for _, k := range send.Keys {
			records = append(records, stored[k]...)
		}
		s.count("batches over shards", across(records) && !send.Tx)
		s.count("transactions over shards", across(records) && send.Tx)
	}
	for k, parts := range index(h.Copies[0].Replies, func(r record) key { return r.Key }) {
		_, to := k.replied()
		s.count("acks that send to another shard", across(append(parts, stored[to]...)))
	}
	for _, r := range h.Resends {
		s.count("dedup keys sent again", r.Outcome == confirmed)
		s.count("dedup keys sent again across growth", r.Outcome == confirmed && r.Grown)
	}
	for _, records := range h.groups() {
		s.count("message groups that changed shards", across(records))
	}
	for _, size := range s.load.sizes {
		s.counts["steps of growth"] += size - 1
	}
	describe(s.t, h, s.counts)
	for _, name := range []string{"faults during a move or a topic's growth", "steps of growth", "shards added", "acks that send to another shard"} {
		assert.Positive(s.t, s.counts[name], name)
	}
}
