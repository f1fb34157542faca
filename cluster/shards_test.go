package cluster_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/remote"
)

// awaitShards returns them once each has a leader and so many members, and none is moving.
func awaitShards(t *testing.T, b *mq.Broker, count, members int) (shards []mq.ShardStats) {
	t.Helper()
	require.Eventually(t, func() bool {
		stats, _ := b.Stats(t.Context())
		shards = stats.Cluster.Shards
		return len(shards) == count && !slices.ContainsFunc(shards, func(s mq.ShardStats) bool {
			return s.Leader == "" || len(s.Members) != members || s.Joining+s.Leaving != ""
		})
	}, time.Minute, 10*time.Millisecond)
	return shards
}

// sendToAll puts the topic on all shards, and sends to each.
func sendToAll(t *testing.T, b *mq.Broker, shards int, prefix string) (bodies []string) {
	t.Helper()
	_, err := b.DeclareTopic(t.Context(), "orders", &mq.TopicConfig{Shards: shards})
	require.NoError(t, err)
	for i := range 2 * shards {
		bodies = append(bodies, fmt.Sprint(prefix, i))
		send(t, b, bodies[i])
	}
	return bodies
}

func TestABackupOfShardsOpensAloneOrAsANewCluster(t *testing.T) {
	t.Parallel()
	root, cfg := t.TempDir(), cluster.Config{Peers: freePeers("a"), Shards: 3, ElectionTimeout: 200 * time.Millisecond}
	a := open(t, root, "a", cfg)
	want := sendToAll(t, a.Broker(), 3, "first")
	require.NoError(t, a.Broker().Backup(t.Context(), filepath.Join(root, "x")))
	require.NoError(t, a.Close())
	_, err := mq.Open(filepath.Join(root, "a"), quiet)
	require.ErrorIs(t, err, mq.ErrInvalid)
	require.ErrorContains(t, err, "cluster")

	alone, err := mq.Open(filepath.Join(root, "x"), quiet)
	require.NoError(t, err)
	want = append(want, sendToAll(t, alone, 3, "second")...)
	require.ElementsMatch(t, want, stored(t, alone))
	require.NoError(t, alone.Close())

	partial := filepath.Join(root, "partial")
	require.NoError(t, os.CopyFS(partial, os.DirFS(filepath.Join(root, "x"))))
	require.NoError(t, os.RemoveAll(filepath.Join(partial, "shards", "2")))
	_, err = mq.Open(partial, quiet)
	require.ErrorIs(t, err, mq.ErrCorrupt)
	require.ErrorContains(t, err, "shard 2")
	require.NoError(t, os.RemoveAll(filepath.Join(partial, "shards")))
	_, err = mq.Open(partial, quiet)
	require.ErrorIs(t, err, mq.ErrCorrupt)

	cfg.Peers, cfg.Shards = freePeers("x", "y"), 0
	x, y := open(t, root, "x", cfg), open(t, root, "y", cfg)
	awaitShards(t, y.Broker(), 3, 2)
	require.NoError(t, cluster.Remove(t.Context(), y.Broker(), "x"))
	require.NoError(t, x.Close())
	require.ElementsMatch(t, want, stored(t, y.Broker()))
}

func TestANodeDeletesShardZeroAndNothingElse(t *testing.T) {
	t.Parallel()
	root, cfg := t.TempDir(), cluster.Config{Peers: freePeers("a", "b", "c", "d"), Shards: 2, ElectionTimeout: 200 * time.Millisecond}
	nodes := map[string]*cluster.Node{}
	for id := range cfg.Peers {
		nodes[id] = open(t, root, id, cfg)
		require.NoError(t, os.WriteFile(filepath.Join(root, id, "token"), nil, 0o600))
	}
	want := sendToAll(t, nodes["a"].Broker(), 2, "")
	members := awaitShards(t, nodes["a"].Broker(), 2, 3)[0].Members
	var spare string
	for id := range nodes {
		if !slices.Contains(members, id) {
			spare = id
		}
	}
	require.Eventually(t, func() bool {
		names, _ := filepath.Glob(filepath.Join(root, spare, "*"))
		return slices.Equal(names, []string{filepath.Join(root, spare, "shards"), filepath.Join(root, spare, "token")})
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, nodes[spare].Close())

	b := open(t, root, spare, cfg).Broker()
	require.Eventually(t, func() bool { return cluster.Remove(t.Context(), b, members[0]) == nil }, time.Minute, 10*time.Millisecond)
	require.Contains(t, awaitShards(t, b, 2, 3)[0].Members, spare)
	require.ElementsMatch(t, want, stored(t, b))
	cfg.ID, cfg.Broker = spare, quiet
	_, err := cluster.Open(filepath.Join(root, spare), cfg)
	require.ErrorIs(t, err, mq.ErrLocked)
}

func TestOneNodeRecoversEachShard(t *testing.T) {
	t.Parallel()
	root, cfg := t.TempDir(), cluster.Config{Peers: freePeers("a", "b", "c"), Shards: 2, ElectionTimeout: 200 * time.Millisecond}
	a, b, c := open(t, root, "a", cfg), open(t, root, "b", cfg), open(t, root, "c", cfg)
	want := sendToAll(t, a.Broker(), 2, "")
	awaitVoters(t, a.Broker(), 3)
	for _, n := range []*cluster.Node{a, b, c} {
		require.NoError(t, n.Close())
	}

	dir, own := filepath.Join(root, "a"), cluster.Config{ID: "a", Peers: cfg.Peers, Broker: quiet}
	require.ErrorContains(t, cluster.Recover(dir, own), "several shards")
	require.ErrorContains(t, cluster.RecoverShard(dir, own, 2), "does not hold shard 2")
	for shard := range 2 {
		require.NoError(t, cluster.RecoverShard(dir, own, shard))
	}
	a = open(t, root, "a", cfg)
	require.ElementsMatch(t, want, stored(t, a.Broker()))
	require.NoError(t, cluster.Remove(t.Context(), a.Broker(), "b"))
	c = open(t, t.TempDir(), "c", cfg)
	awaitVoters(t, c.Broker(), 2)
	require.NoError(t, a.Close())
	require.ElementsMatch(t, want, stored(t, c.StaleBroker()))
}

func TestOnlyAClientWithTheClustersRightsGoesStraightToLeaders(t *testing.T) {
	t.Parallel()
	root, cfg := t.TempDir(), cluster.Config{Peers: freePeers("a", "b"), Shards: 2, Token: "sesame"}
	a, _ := open(t, root, "a", cfg), open(t, root, "b", cfg)
	sendToAll(t, a.Broker(), 2, "")
	for _, c := range []struct {
		opts remote.HandlerOptions
		told bool
	}{
		{remote.HandlerOptions{Token: "sesame"}, true},
		{remote.HandlerOptions{Token: "other"}, false},
		{remote.HandlerOptions{Token: "sesame", ReadOnly: true}, false},
	} {
		h, err := remote.NewHandler(a.Broker(), &c.opts)
		require.NoError(t, err)
		var answers string
		for _, shard := range []string{"0", "1"} {
			req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/pocketmq.v1.Broker/Hello", strings.NewReader("{}"))
			req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + c.opts.Token}, "Pocketmq-Shard": {shard}}
			res := httptest.NewRecorder()
			h.ServeHTTP(res, req)
			require.Equal(t, http.StatusOK, res.Code)
			answers += res.Body.String()
		}
		require.Equal(t, c.told, strings.Contains(answers, cfg.Peers["b"]), "%+v: %s", c.opts, answers)
	}
}

func TestAClientThatNeverRetriesStillConnectsToEachShard(t *testing.T) {
	t.Parallel()
	cfg := cluster.Config{Peers: freePeers("a"), Shards: 2}
	want := sendToAll(t, open(t, t.TempDir(), "a", cfg).Broker(), 2, "")
	client, err := remote.Dial(t.Context(), cfg.Peers["a"], &remote.Options{RetryFor: -1})
	require.NoError(t, err)
	defer client.Close()
	require.ElementsMatch(t, want, stored(t, client))
}
