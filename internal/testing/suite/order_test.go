package suite_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

func TestOrderDecidesWhichMessagesWait(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		order mq.Order
		waves [][]string
	}{
		"default":  {0, [][]string{{"A:1", "B:1", "x", "y"}, {"A:2", "B:2"}, {"A:3"}}},
		"by group": {mq.OrderByGroup, [][]string{{"A:1", "B:1", "x", "y"}, {"A:2", "B:2"}, {"A:3"}}},
		"by queue": {mq.OrderByQueue, [][]string{{"A:1"}, {"A:2"}, {"B:1"}, {"x"}, {"A:3"}, {"y"}, {"B:2"}}},
		"none":     {mq.OrderNone, [][]string{{"A:1", "A:2", "B:1", "x", "A:3", "y", "B:2"}}},
	} {
		t.Run(name, func(t *testing.T) {
			suite(t, func(t *testing.T, r *rig) {
				r.declareTopic(mq.TopicConfig{Queues: 1})
				r.declareGroup(mq.ConsumerGroupConfig{Order: tc.order})
				r.send("A:1", "A:2", "B:1", "x", "A:3", "y", "B:2")
				c, rival := r.simple(), r.simple()
				for _, want := range tc.waves {
					ds := c.ready()
					require.ElementsMatch(t, want, bodies(ds))
					require.Empty(t, rival.ready())
					c.ack(ds...)
				}
				require.Zero(t, r.backlog())
			})
		})
	}
}

func TestOrderByQueueHoldsUpOnlyTheFailingQueue(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareGroup(mq.ConsumerGroupConfig{Order: mq.OrderByQueue})
		p := r.NewProducer(&mq.ProducerOptions{SelectQueue: func(m *mq.Message, _ int) int { return int(m.Body[0] - '0') }})
		_, err := p.SendBatch(t.Context(), each([]string{"0a", "1a", "0b", "1b"}, msg))
		require.NoError(t, err)
		before := r.push(mq.PushOptions{}, failing("0a#1"))
		require.ElementsMatch(t, []string{"0a#1", "1a#1", "1b#1"}, before.calls())
		pass(time.Second)
		interrupt()

		after := r.push(mq.PushOptions{}, nil)
		require.Empty(t, after.calls())
		pass(9 * time.Second)
		require.Equal(t, []string{"0a#2", "0b#1"}, after.calls())
	})
}

func TestOrderIsKeptPerConsumerGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1", "A:2")
		require.Equal(t, "A:1#1", try(r.simple().next()))
		require.Equal(t, []string{"A:1#1", "A:2#1"}, tries(r.simpleIn("shipping", everything).drain()))
		require.Empty(t, r.simple().ready())
	})
}

func TestPerGroupLimitsABatchAndTheRestWaitsForAllOfIt(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1", "B:1", "A:2", "A:3", "A:4", "B:2")
		c, opts := r.simple(), mq.ReceiveOptions{Max: 10, PerGroup: 3, Wait: -1}
		ds := c.receive(opts)
		require.Equal(t, []string{"A:1", "A:2", "A:3"}, withPrefix(bodies(ds), "A"))
		require.Equal(t, []string{"B:1", "B:2"}, withPrefix(bodies(ds), "B"))

		for _, d := range ds {
			if d.Group == "A" {
				require.Empty(t, c.receive(opts))
				c.ack(d)
			}
		}
		require.Equal(t, []string{"A:4#1"}, tries(c.receive(opts)))
	})
}

func TestFailureInABatchSendsThoseAfterItBackUnharmed(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("A:1", "A:2", "A:3", "A:4")
		c := r.simple()
		ds := c.receive(mq.ReceiveOptions{Max: 10, PerGroup: 10})
		require.Len(t, ds, 4)
		c.ack(ds[0])
		c.nack(ds[1], errBoom)
		require.ErrorIs(t, c.Ack(t.Context(), ds[2]), mq.ErrStaleReceipt)
		interrupt()

		c = r.simple()
		require.ErrorIs(t, c.Ack(t.Context(), ds[3]), mq.ErrStaleReceipt)
		require.Empty(t, c.ready())
		pass(10 * time.Second)
		require.Equal(t, []string{"A:2#2", "A:3#1", "A:4#1"}, tries(c.drain()))
	})
}

func TestFailureHoldsUpItsOwnGroupAlone(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("A:1", "A:2", "A:3", "B:1")
		p := r.push(mq.PushOptions{Concurrency: 10}, failing("A:1#1"))
		require.ElementsMatch(t, []string{"A:1#1", "B:1#1"}, p.calls())
		pass(10 * time.Second)
		require.Equal(t, []string{"A:1#1", "A:1#2", "A:2#1", "A:3#1"}, withPrefix(p.calls(), "A"))
	})
}

func TestGroupWithAHugeBacklogHoldsUpNoOther(t *testing.T) {
	largeSuite(t, mq.Options{}, func(t *testing.T, r *rig) {
		behind := sample.Size(70_000, 200_000)
		if sample.Race() {
			behind = 20_000
		}
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("A:head")
		r.send(series("A:%d", behind)...)
		r.send("B:1")
		p := r.push(mq.PushOptions{}, failing("A:head#1"))
		require.ElementsMatch(t, []string{"A:head#1", "B:1#1"}, p.calls())
		require.NoError(t, p.stop())
		require.Equal(t, mq.Backlog{Ready: int64(behind), Retrying: 1}, r.backlog())

		pass(10 * time.Second)
		requireSameSequence(t, append([]string{"A:head#2"}, series("A:%d#1", behind)...), tries(r.simple().drain()))
	})
}

// requireSameSequence is require.Equal for slices that are too long to print.
func requireSameSequence(t *testing.T, want, got []string) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		if want[i] != got[i] {
			t.Fatalf("item %d is %q, but should be %q", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("there are %d items, but should be %d", len(got), len(want))
	}
}

func TestOrderedMessageIsDeadLetteredRightAfterItsLastAttempt(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 3, Backoff: []time.Duration{time.Second, time.Hour}})
		r.send("A:1", "A:2")
		p := r.push(mq.PushOptions{}, failing("A:1#1", "A:1#2", "A:1#3"))
		pass(time.Second + time.Hour - 1)
		require.Equal(t, []string{"A:1#1", "A:1#2"}, p.calls())
		pass(1)
		require.Equal(t, []string{"A:1#1", "A:1#2", "A:1#3", "A:2#1"}, p.calls())
		require.Equal(t, []string{"A:1"}, bodies(r.deadLetters()))
		require.Zero(t, r.backlog())
	})
}

func TestPushConsumersNeverOverlapInAGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		const groups, length = 6, 20
		for g := range groups {
			r.send(series(fmt.Sprint(g, ":%d"), length)...)
		}
		events := make(chan string, 2*groups*length)
		for range 3 {
			r.push(mq.PushOptions{Concurrency: 3}, func(_ context.Context, d *mq.Delivery) error {
				events <- string(d.Body) + " begins"
				time.Sleep(time.Duration(1+d.Offset%5) * time.Second)
				events <- string(d.Body) + " ends"
				return nil
			})
		}
		pass(length * 5 * time.Second)
		require.Zero(t, r.backlog(), "groups run side by side")

		var got []string
		for len(events) > 0 {
			got = append(got, <-events)
		}
		for g := range groups {
			var want []string
			for _, body := range series(fmt.Sprint(g, ":%d"), length) {
				want = append(want, body+" begins", body+" ends")
			}
			require.Equal(t, want, withPrefix(got, fmt.Sprint(g, ":")))
		}
	})
}

func TestBlockedGroupsStayBlockedAcrossRestarts(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("leased:0", "retrying:0")
		c := r.simple()
		leased, retrying := c.next(), c.next()
		c.nack(retrying, mq.RetryAfter(time.Second, errBoom))
		r.send(series("leased:old %d", 3000)...)
		r.send(series("retrying:old %d", 3000)...)
		r.send("free:1")
		require.Equal(t, []string{"free:1#1"}, tries(c.drain()))
		interrupt()

		r.send("leased:new", "retrying:new", "free:2")
		c = r.simple()
		require.Equal(t, []string{"free:2#1"}, tries(c.drain()))
		c.ack(leased)
		requireSameSequence(t, append(series("leased:old %d#1", 3000), "leased:new#1"), tries(c.drain()))
		pass(time.Second)
		require.Equal(t, []string{"retrying:0#2"}, tries(c.ready()))
		require.Equal(t, mq.Backlog{Ready: 3001, InFlight: 1}, r.backlog())
	})
}

// The engine keeps 65,536 message groups in memory, and the rest in the store.
func TestMoreBlockedGroupsThanFitInMemory(t *testing.T) {
	if sample.Race() {
		t.Skip("too slow with the race detector, and pointless with fewer groups")
	}
	largeSuite(t, mq.Options{}, func(t *testing.T, r *rig) {
		const groups = 1<<16 + 1000
		r.send(series("%d:first", groups)...)
		r.send(series("%d:second", groups)...)
		r.send("free:1")
		p := r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error {
			if d.Group == "free" {
				return nil
			}
			return mq.RetryAfter(time.Hour, errBoom)
		})
		require.Equal(t, groups+1, len(p.calls()))
		require.NoError(t, p.stop())
		r.restart()

		c := r.simple()
		r.send("0:third", fmt.Sprint(groups-1, ":third"), "free:2")
		require.Equal(t, []string{"free:2#1"}, tries(c.drain()))
		require.Equal(t, mq.Backlog{Ready: groups + 2, Retrying: groups}, r.backlog())

		pass(time.Hour)
		got := map[mq.MessageGroup]string{}
		for _, d := range c.drain() {
			got[d.Group] += try(d)[len(d.Group):]
		}
		for g, name := range series("%d", groups) {
			want := ":first#2:second#1"
			if g == 0 || g == groups-1 {
				want += ":third#1"
			}
			require.Equal(t, want, got[mq.MessageGroup(name)], "group %s", name)
		}
		require.Zero(t, r.backlog())
	})
}
