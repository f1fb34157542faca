package admin_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
)

// clustered is a backend whose statistics a test amends.
type clustered struct {
	backend.Backend
	amend func(context.Context, *mq.Stats) error
}

func (c clustered) Stats(ctx context.Context) (mq.Stats, error) {
	stats, err := c.Backend.Stats(ctx)
	if err == nil {
		err = c.amend(ctx, &stats)
	}
	return stats, err
}

func newClusterFixture(t *testing.T, amend func(context.Context, *mq.Stats) error) *fixture {
	return newWrappedFixture(t, func(b backend.Backend) backend.Backend { return clustered{b, amend} })
}

// newWrappedFixture has a dashboard that reaches the broker through another backend.
func newWrappedFixture(t *testing.T, wrap func(backend.Backend) backend.Backend) *fixture {
	r, hooks := newFixture(t, nil), bridge.Get[mq.Broker, mq.Options]()
	parts := hooks.PartsOf(r.Broker.Broker)
	parts.Backend = wrap(parts.Backend)
	var err error
	r.handler, err = admin.NewHandler(hooks.Assemble(parts), writes)
	require.NoError(t, err)
	return r
}

func TestOnlyAClusterHasItsPageAndAlerts(t *testing.T) {
	single := newFixture(t, nil)
	require.NotContains(t, single.read("./"), "Cluster")
	require.Equal(t, http.StatusNotFound, single.serve(request(http.MethodGet, "cluster", "")).Code)

	node, leader := "a", "a"
	r := newClusterFixture(t, func(_ context.Context, s *mq.Stats) error {
		s.Stale, s.Cluster = node != leader, mq.ClusterStats{Node: node, Leader: leader, Members: []mq.MemberStats{
			{ID: "a", Addr: "mq-a:1", Voter: true, Reachable: true}, {ID: "b", Addr: "mq-b:1", Voter: true, Reachable: true, Lag: 999},
			{ID: "c", Addr: "<i>:1", Voter: true, Lag: 7}, {ID: "d", Addr: "mq-d:1", Reachable: true, Lag: 1000},
			{ID: "e", Addr: "mq-e:1", Lag: -1},
		}}
		return nil
	})
	r.Drain("billing", "orders", ack)
	r.send(mq.Message{Topic: "orders"})
	pages := r.crawl()
	require.Contains(t, textOf(pages["./cluster"]), "Leader a Voters up 2 of 3 Quorum 2")
	require.Contains(t, textOf(pages["./cluster"]),
		"a leader mq-a:1 Voter reachable 0 b mq-b:1 Voter reachable 999 c <i>:1 Voter unreachable 7 d mq-d:1 Non-voter lagging 1,000 e mq-e:1 Non-voter unreachable unknown")
	require.Contains(t, r.read("./"), "Alerts Node c is unreachable It does not answer the leader at <i>:1 Node d lags It lacks 1,000 commits "+
		"Node e is unreachable It does not answer the leader at mq-e:1 billing has no consumer")
	require.NotContains(t, r.read("./"), "own copy")

	node = "b"
	require.Contains(t, r.read("topics"), "node b's own copy, which may be behind")
	require.Contains(t, r.read("cluster"), "Voter unknown unknown")
	require.NotRegexp(t, "unreachable|lags|no consumer", r.read("./"))
	leader = ""
	require.Contains(t, r.read("./"), "Node b knows of no leader")
}

func TestRequestsFailSoonWithoutALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newClusterFixture(t, func(ctx context.Context, _ *mq.Stats) error {
			<-ctx.Done()
			return ctx.Err()
		})
		for target, method := range map[string]string{"./": "GET", "cluster": "GET", "body?topic=t&id=1": "GET", "pause?group=g&topic=t": "POST"} {
			began := time.Now()
			w := r.serve(request(method, target, ""))
			assert.Equal(t, http.StatusServiceUnavailable, w.Code, target)
			assert.Contains(t, w.Body.String(), "no leader", target)
			assert.Equal(t, 5*time.Second, time.Since(began), target)
		}
	})
}
