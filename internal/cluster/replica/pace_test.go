package replica

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

const paceTimeout = time.Second

// pair is a leader "a" and its follower "b", and the network between them.
type pair struct {
	offline
	leader *Replica
	term   *Term
	stores Stores // the follower's

	mu       sync.Mutex
	follower *Replica
	requests []time.Time // when each was sent to the follower
	cut      bool
}

// lasting is a store that outlives its Close.
type lasting struct{ *memstore.Store }

func (lasting) Close() error { return nil }

// notedConn notes each write, which is a whole request if that is small.
type notedConn struct {
	net.Conn
	pair *pair
}

func (c notedConn) Write(b []byte) (int, error) {
	c.pair.mu.Lock()
	c.pair.requests = append(c.pair.requests, time.Now())
	cut := c.pair.cut
	c.pair.mu.Unlock()
	if cut {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func (p *pair) Dial(_ context.Context, id, _ string, cluster uint64) (net.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id != "b" {
		return nil, errors.New("connection refused")
	}
	near, far := net.Pipe()
	go p.follower.Serve(far, cluster)
	return notedConn{near, p}, nil
}

// silent is a member that gives no report.
type silent struct{ wire.ClusterClient }

func (silent) GetNode(context.Context, *wire.GetNodeRequest) (*wire.Node, error) {
	return nil, errors.New("connection refused")
}

func (*pair) Member(string) wire.ClusterClient { return silent{} }

func (p *pair) open(t *testing.T, id string, s Stores) *Replica {
	cfg := memberConfig()
	cfg.ID, cfg.Addr, cfg.Timeout, cfg.Network = id, id+":1", paceTimeout, p
	r, err := Open(s, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

func (p *pair) startFollower(t *testing.T) {
	r := p.open(t, "b", p.stores)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.follower = r
}

// takeRequests returns those since its last call.
func (p *pair) takeRequests() (requests []time.Time) {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	requests, p.requests = p.requests, nil
	return requests
}

func (p *pair) commit(t *testing.T) {
	var b storage.Batch
	b.Set([]byte("key"), nil)
	require.NoError(t, p.term.Apply(&b, storage.Synced))
}

// withIdlePair runs a test on a group that has been idle for a while.
func withIdlePair(t *testing.T, test func(*testing.T, *pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pair{stores: Stores{lasting{memstore.New()}, lasting{memstore.New()}, raft.NewInmemSnapshotStore()}}
		p.startFollower(t)
		p.leader = p.open(t, "a", Stores{memstore.New(), memstore.New(), raft.NewInmemSnapshotStore()})
		require.NoError(t, p.leader.Bootstrap(map[string]string{"a": "a:1", "b": "b:1"}))
		time.Sleep(5 * paceTimeout)
		var err error
		p.term, err = p.leader.Lead()
		require.NoError(t, err)
		p.commit(t)
		time.Sleep(paceTimeout + paceTimeout/7)
		p.takeRequests()
		test(t, p)
	})
}

func TestIdleLeaderSendsOnlyOnTheBeat(t *testing.T) {
	withIdlePair(t, func(t *testing.T, p *pair) {
		const timeouts = 4 * quietTime
		index := p.leader.LastIndex()
		for range 10 * timeouts {
			time.Sleep(paceTimeout / 10)
			require.NoError(t, p.term.Verify())
		}
		require.Equal(t, index, p.leader.LastIndex(), "Verify has needed a commit")
		requests := p.takeRequests()
		require.InDelta(t, timeouts*beats, len(requests), timeouts/quietTime)
		for i, at := range requests[1:] {
			require.LessOrEqual(t, at.Sub(requests[i]), paceTimeout/5)
			require.Zero(t, at.Sub(at.Truncate(paceTimeout/beats)), "request %d", i)
		}
	})
}

func TestCommitAfterAPauseTakesOneRequestAndTheFollowerSoonAppliesIt(t *testing.T) {
	withIdlePair(t, func(t *testing.T, p *pair) {
		began := time.Now()
		p.commit(t)
		require.Zero(t, time.Since(began))
		require.Len(t, p.takeRequests(), 1)
		time.Sleep(2 * paceTimeout / 5)
		synctest.Wait()
		require.Equal(t, p.leader.Applied(), p.follower.Applied())
	})
}

func TestRestartedFollowerOfAnIdleLeaderSoonLearnsWhatIsCommitted(t *testing.T) {
	withIdlePair(t, func(t *testing.T, p *pair) {
		require.NoError(t, p.follower.Close())
		p.startFollower(t)
		time.Sleep(paceTimeout)
		require.Equal(t, p.leader.Committed(), p.follower.Committed())
	})
}

func TestIdleLeaderThatIsCutOffStepsDownWithinATimeout(t *testing.T) {
	withIdlePair(t, func(t *testing.T, p *pair) {
		p.mu.Lock()
		p.cut = true
		p.mu.Unlock()
		time.Sleep(paceTimeout)
		require.False(t, p.term.Current())
	})
}
