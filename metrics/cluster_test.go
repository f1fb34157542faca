package metrics_test

import (
	"log/slog"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/metrics"
	"github.com/pocketmq/mq/mqtest"
)

func TestAClusterHasSeriesByMember(t *testing.T) {
	require.NotContains(t, scrape(t, metrics.NewCollector(mqtest.New(t, nil).Broker, nil)), "pocketmq_cluster_members")

	root, peers := t.TempDir(), map[string]string{}
	open := func(id string, nonVoter bool) *cluster.Node {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		peers[id] = l.Addr().String()
		require.NoError(t, l.Close())
		n := must(cluster.Open(filepath.Join(root, id), cluster.Config{
			ID: id, Peers: peers, NonVoter: nonVoter, ElectionTimeout: 100 * time.Millisecond, Broker: &mq.Options{Logger: slog.New(slog.DiscardHandler)},
		}))
		t.Cleanup(func() { require.NoError(t, n.Close()) })
		return n
	}
	a, b := open("a", false), open("b", true)
	await := func(c *mq.Broker, series string, want float64) values {
		var got values
		require.Eventually(t, func() bool {
			got = scrape(t, metrics.NewCollector(c, nil))
			v, ok := got[series]
			return ok && v == want
		}, time.Minute, 10*time.Millisecond, series)
		return got
	}
	await(b.Broker(), "pocketmq_cluster_reachable b", 1)
	require.NotContains(t, await(b.StaleBroker(), "pocketmq_cluster_leader a", 1), "pocketmq_cluster_reachable a")

	require.NoError(t, b.Close())
	must(a.Broker().NewProducer(nil).Send(t.Context(), order))
	require.Positive(t, await(a.Broker(), "pocketmq_cluster_reachable b", 0)["pocketmq_cluster_replication_lag b"])
	requireValues(t, metrics.NewCollector(a.Broker(), nil), values{
		"pocketmq_cluster_members": 2, "pocketmq_cluster_leader a": 1, "pocketmq_cluster_leader b": 0,
		"pocketmq_cluster_voter a": 1, "pocketmq_cluster_voter b": 0, "pocketmq_cluster_reachable a": 1, "pocketmq_cluster_replication_lag a": 0,
	})

	require.NoError(t, a.Close())
	require.NotContains(t, await(open("a", false).Broker(), "pocketmq_cluster_reachable b", 0), "pocketmq_cluster_replication_lag b")
}
