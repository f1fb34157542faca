package format

import (
	"io/fs"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
)

// A node needs a socket, and so runs in real time. Its fixtures hold only what never expires.

func freePeers(t *testing.T, ids ...string) map[string]string {
	peers := map[string]string{}
	for _, id := range ids {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer l.Close()
		peers[id] = l.Addr().String()
	}
	return peers
}

func openNode(t *testing.T, dir, id string, peers map[string]string) *rig {
	n, err := cluster.Open(dir, cluster.Config{ID: id, Peers: peers, ElectionTimeout: 200 * time.Millisecond, Broker: options})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	return &rig{t, n.Broker(), newKept(), t.Context()}
}

// stop closes a node, and returns its files.
func (r *rig) stop(dir string) fstest.MapFS {
	require.NoError(r, r.Close())
	return capture(r.T, dir)
}

// behind returns a node whose state is older than its Raft log and snapshots, as a crash can leave it.
func behind(state, raft fstest.MapFS) fs.FS {
	maps.DeleteFunc(state, func(path string, _ *fstest.MapFile) bool { return strings.HasPrefix(path, "raft/") })
	for path, file := range raft {
		if strings.HasPrefix(path, "raft/") {
			state[path] = file
		}
	}
	return state
}

// writeNodes returns two nodes that are each the only member. Node a began as a single broker, and has yet to apply
// entries that set, delete and delete ranges. Node b has replaced it, and has yet to restore the snapshot that it was sent.
func writeNodes(t *testing.T) (node, joined fs.FS) {
	peers, dirA, dirB, order := freePeers(t, "a", "b"), t.TempDir(), t.TempDir(), mq.Message{Topic: "orders"}
	a := openRig(t, dirA, newKept())
	a.send(order, "acked", "as a single broker")
	a.send(mq.Message{Topic: "deleted"}, "deleted with its topic")
	a.handle("billing", "orders", "acked", ack)
	require.NoError(t, a.Close())

	a = openNode(t, dirA, "a", peers)
	a.send(order, "applied")
	tx := a.prepare(a.shop(mq.TxUnknown), mq.Message{Topic: "orders", Body: []byte("committed")})
	applied := a.stop(dirA)

	a = openNode(t, dirA, "a", peers)
	a.send(order, unappliedBody)
	require.NoError(t, a.ResolveTx(a.ctx, tx.ID(), mq.TxCommit))
	require.NoError(t, a.DeleteTopic(a.ctx, "deleted"))
	node = behind(applied, a.stop(dirA))

	empty := openNode(t, dirB, "b", map[string]string{"a": silentPeer(t), "b": peers["b"]}).stop(dirB)
	a, b := openNode(t, dirA, "a", peers), openNode(t, dirB, "b", peers)
	require.Eventually(t, func() bool {
		stats, err := b.Stats(b.ctx)
		return err == nil && slices.ContainsFunc(stats.Cluster.Members, func(m mq.MemberStats) bool { return m.ID == "b" && m.Voter && m.Lag == 0 })
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, cluster.Remove(b.ctx, b.Broker, "a"))
	require.NoError(t, a.Close())
	b.send(order, "after the snapshot")
	return node, behind(empty, b.stop(dirB))
}

// silentPeer returns an address that never answers.
func silentPeer(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	return l.Addr().String()
}

const unappliedBody = "only in the Raft log"

func TestNodes(t *testing.T) {
	node, joined := writeNodes(t)
	eachVersion(t, "node", node, checkNode)
	eachVersion(t, "joined", joined, checkJoined)
}

func checkNode(t *testing.T, files fs.FS) { checkMember(t, files, "a") }

func checkJoined(t *testing.T, files fs.FS) { checkMember(t, files, "b", "after the snapshot") }

func checkMember(t *testing.T, files fs.FS, id string, more ...string) {
	r := openNode(t, unpack(t, files), id, freePeers(t, "a", "b"))
	require.Equal(t, 1, must(r.Verify(r.ctx))(r).Topics)
	require.Len(t, must(r.Stats(r.ctx))(r).Cluster.Members, 1)
	want := append([]string{"as a single broker", "applied", unappliedBody, "committed"}, more...)
	require.Equal(t, map[string][]string{"billing orders": want}, r.drainAll())
	r.requireNothingLeft()
}
