package sharded_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAShardWithoutQuorumHoldsUpNoOther(t *testing.T) {
	for name, down := range map[string]int{"shard 0": 0, "shard 1": 1} {
		t.Run(name, func(t *testing.T) {
			inLab(t, "abcdef", 2, func(t *testing.T, l *lab) {
				shards := l.cluster().Shards
				victims, survivor := shards[down].Members[:2], shards[1-down].Members[0]
				b := l.machines[survivor].Broker
				topics := map[int]string{l.declare(b, "first", 1)[0]: "first", l.declare(b, "second", 1)[0]: "second"}
				well, lost := topics[1-down], topics[down]
				l.declare(b, "wide", 2)
				require.NoError(t, b.Subscribe(l.ctx, "billing", mq.Subscription{Topic: "wide"}))
				l.kill(victims...)
				pass(5 * timeout)

				client, _ := l.dial(survivor) // It knows nothing yet.
				l.declare(client, well, 1)
				l.declare(client, "wide", 2)
				one, wide := l.consume(client, well, nil), l.consume(client, "wide", nil)
				began := time.Now()
				l.send(client, well, "A:1", "A:2")
				l.send(client, "wide", series("%d", 6)...)
				l.send(b, "wide", "6", "7")
				l.await("all", func() bool { return len(one.acked()) == 2 && len(wide.acked()) == 8 })
				require.Less(t, time.Since(began), time.Second)

				_, err := client.NewProducer(nil).SendBatch(l.ctx, []mq.Message{message(well, "half"), message(lost, "half")})
				require.ErrorIs(t, err, mq.ErrUnavailable)
				require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)
				stats := must(client.Stats(l.ctx))
				require.Empty(t, stats.Cluster.Shards[down].Leader)
				require.NotEmpty(t, stats.Cluster.Shards[1-down].Leader)
				for _, m := range stats.Cluster.Members {
					require.Equal(t, !slices.Contains(victims, m.ID), m.Reachable, m.ID)
				}

				l.start(victims...)
				grouped := series("%d:back", 8)
				l.send(client, "wide", grouped...)
				l.await("the consumer to find the shard", func() bool { return len(wide.acked()) == 16 })
				require.Equal(t, []string{"A:1", "A:2"}, l.stored(client, well))
			})
		})
	}
}
