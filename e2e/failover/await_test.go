package failover

import (
	"fmt"
	"testing"
	"time"

	"github.com/pocketmq/mq"
)

const topic, waitLimit = "orders", time.Minute

// await polls until try succeeds, and otherwise fails with its last error.
func await(t *testing.T, what string, try func() error) {
	t.Helper()
	deadline := time.Now().Add(waitLimit)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v until %s: %v", waitLimit, what, err)
		}
		time.Sleep(25 * time.Millisecond)
	}
}

// awaitHealth returns the leader, once it has seen each member without lag.
func awaitHealth(t *testing.T, b *mq.Broker) (leader string) {
	t.Helper()
	level := map[string]bool{}
	await(t, "all nodes are healthy", func() error {
		stats, err := b.Stats(t.Context())
		if stats.Cluster.Leader != leader {
			leader = stats.Cluster.Leader
			level = map[string]bool{}
		}
		for _, m := range stats.Cluster.Members {
			if m.Voter && m.Reachable && m.Lag == 0 {
				level[m.ID] = true
			}
		}
		if err == nil && len(level) < 3 {
			return fmt.Errorf("%+v", stats.Cluster)
		}
		return err
	})
	return leader
}
