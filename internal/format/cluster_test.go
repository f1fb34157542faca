package format

import (
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// This fixture has a directory for each of three nodes. Node c was stopped early, so it lacks commits.

var members = []string{"a", "b", "c"}

// awaitMembers returns once the given nodes vote and have all commits.
func (r *rig) awaitMembers(ids ...string) {
	require.Eventually(r, func() bool {
		stats, err := r.Stats(r.ctx)
		level := slices.DeleteFunc(stats.Cluster.Members, func(m mq.MemberStats) bool { return !slices.Contains(ids, m.ID) || !m.Voter || m.Lag != 0 })
		return err == nil && len(level) == len(ids)
	}, time.Minute, 10*time.Millisecond)
}

func writeCluster(t *testing.T) fs.FS {
	dir, peers, order := t.TempDir(), freePeers(t, members...), mq.Message{Topic: "orders"}
	open := func(id string) *rig { return openNode(t, filepath.Join(dir, id), id, peers) }
	a, b, c := open("a"), open("b"), open("c")
	a.awaitMembers(members...)
	a.send(order, "acked", "on all nodes")
	a.awaitMembers(members...)
	require.NoError(t, c.Close())

	a.awaitMembers("a", "b")
	a.handle("billing", "orders", "acked", ack)
	a.send(order, "on two nodes")
	require.NoError(t, a.Close())
	return b.stop(dir)
}

// Any two nodes may be the first to come back. The third joins them later, and then has to stand in for one.
func TestCluster(t *testing.T) {
	eachVersion(t, "cluster", writeCluster(t), func(t *testing.T, files fs.FS) {
		for _, ids := range [][]string{{"a", "b", "c"}, {"c", "a", "b"}, {"b", "c", "a"}} {
			dir, peers := unpack(t, files), freePeers(t, members...)
			open := func(id string) *rig { return openNode(t, filepath.Join(dir, id), id, peers) }
			first, second := open(ids[0]), open(ids[1])
			first.send(mq.Message{Topic: "orders"}, "after the upgrade")

			third := open(ids[2])
			third.awaitMembers(members...)
			require.NoError(t, first.Close())
			third.awaitMembers(ids[1:]...)
			require.Equal(t, map[string][]string{"billing orders": {"on all nodes", "on two nodes", "after the upgrade"}}, third.drainAll(), ids)
			third.requireNothingLeft()
			require.NoError(t, second.Close())
			require.NoError(t, third.Close())
		}
	})
}
