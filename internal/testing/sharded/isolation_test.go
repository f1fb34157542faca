package sharded_test

import (
	"context"
	"slices"
	"strings"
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

// withTwoShards has a topic on each, and one named "wide" on both. Down takes the quorum from shard 1, which has the topic lost.
func withTwoShards(t *testing.T, test func(t *testing.T, l *lab, m *machine, well, lost string, down, up func())) {
	inLab(t, "abcdef", 2, func(t *testing.T, l *lab) {
		shards := l.cluster().Shards
		victims, m := shards[1].Members[:2], l.machines[shards[0].Members[0]]
		topics := map[int]string{l.declare(m.Broker, "first", 1)[0]: "first", l.declare(m.Broker, "second", 1)[0]: "second"}
		l.declare(m.Broker, "wide", 2)
		down := func() {
			l.kill(victims...)
			pass(5 * timeout)
		}
		up := func() {
			l.start(victims...)
			l.settle()
		}
		test(t, l, m, topics[0], topics[1], down, up)
	})
}

func TestAnAckThatWaitsForAShardHoldsUpNoOther(t *testing.T) {
	withTwoShards(t, func(t *testing.T, l *lab, m *machine, well, lost string, down, _ func()) {
		h := l.consume(m.Broker, well, func(_ context.Context, d *mq.Delivery) error {
			if strings.HasPrefix(string(d.Body), "pass") {
				d.SendOnAck(message(lost, "x"))
			}
			return nil
		})
		down()
		l.send(m.Broker, well, "pass1", "pass2", "pass3")
		pass(time.Second)
		began := time.Now()
		l.send(m.Broker, well, series("A:%d", 3)...)
		l.await("all", func() bool { return len(byGroup(h.acked())["A"]) == 3 })
		require.Less(t, time.Since(began), 5*time.Second)
	})
}

func TestChangingAGroupNeedsOnlyShardZero(t *testing.T) {
	withTwoShards(t, func(t *testing.T, l *lab, m *machine, well, _ string, down, _ func()) {
		require.NoError(t, m.Subscribe(l.ctx, "billing", mq.Subscription{Topic: well}))
		down()
		_, err := m.UpdateConsumerGroup(l.ctx, "billing", func(c *mq.ConsumerGroupConfig) { c.MaxAttempts = 3 })
		require.NoError(t, err)
	})
}

func TestSendsThatWaitForAnOldShardHoldUpNoOther(t *testing.T) {
	withTwoShards(t, func(t *testing.T, l *lab, m *machine, well, lost string, down, _ func()) {
		l.send(m.Broker, lost, "old")
		l.declare(m.Broker, lost, 2)
		down()
		for _, key := range series("k%d", 6) {
			go func() { _, _ = m.NewProducer(nil).Send(l.ctx, mq.Message{Topic: lost, DedupKey: key}) }() // It waits until the test ends.
		}
		pass(100 * time.Millisecond)
		var worst time.Duration
		for range 10 {
			began := time.Now()
			l.send(m.Broker, well, "x")
			worst = max(worst, time.Since(began))
			time.Sleep(100 * time.Millisecond)
		}
		require.Less(t, worst, 500*time.Millisecond)
	})
}

func TestANewFilterNeedsAllShardsOfItsTopic(t *testing.T) {
	withTwoShards(t, func(t *testing.T, l *lab, m *machine, _, _ string, down, _ func()) {
		subscribe := func(tag string) error {
			return m.Subscribe(l.ctx, "billing", mq.Subscription{Topic: "wide", Filter: mq.Tags(tag)})
		}
		require.NoError(t, subscribe("old"))
		down()
		require.NoError(t, subscribe("old"))
		require.ErrorIs(t, subscribe("new"), mq.ErrUnavailable)
	})
}

func TestABroadcastConsumerHearsOfAGapOnOneShard(t *testing.T) {
	inLab(t, "abc", 2, func(t *testing.T, l *lab) {
		client, _ := l.dial("a", "b", "c")
		must(client.DeclareTopic(l.ctx, "prices", &mq.TopicConfig{Shards: 2, MaxBytes: 2000}))
		c := must(client.NewPushConsumer(l.ctx, "caches", mq.Subscription{Topic: "prices"}, &mq.PushOptions{Broadcast: true}))
		ended := make(chan error, 1)
		go func() { ended <- c.Run(l.ctx, func(context.Context, *mq.Delivery) error { return nil }) }()
		pass(time.Second)
		for _, m := range l.running() {
			l.network.Cut(clientAddress, addressOf(m.id))
		}
		pass(10 * time.Second)
		for range 4 { // The last finds one shard full, which gives the consumer's place up.
			_, _ = l.machines["a"].NewProducer(nil).Send(l.ctx, message("prices", "A:"+strings.Repeat(".", 500)))
		}
		l.network.Heal()
		pass(10 * time.Second)
		require.Len(t, ended, 1)
		require.ErrorContains(t, <-ended, "may have missed messages")
	})
}
