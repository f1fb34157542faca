package suite_test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
)

// retained counts the messages that retention has not passed. Unlike stored, it consumes nothing, which
// would start their retention again.
func (r *rig) retained() (n int64) {
	r.t.Helper()
	for _, q := range r.queues() {
		n += q.NextOffset - q.FirstOffset
	}
	return n
}

// footprint returns the bytes that the broker's data takes up. The broker is idle.
func (r *rig) footprint() (size int64) {
	r.t.Helper()
	place := r.site
	if s, ok := place.(remoteSite); ok {
		place = s.site
	}
	switch s := place.(type) {
	case clusterSite:
		size = s.disks[r.shardOf(topic)].StateBytes() // That node leads the shard.
	case memorySite:
		require.NoError(r.t, s.store.Scan(storage.Range{}, func(key, value []byte) bool {
			size += int64(len(key) + len(value))
			return true
		}))
	case dirSite:
		entries, err := os.ReadDir(string(s))
		require.NoError(r.t, err)
		for _, entry := range entries {
			var info fs.FileInfo
			info, err = entry.Info()
			require.NoError(r.t, err)
			size += info.Size()
		}
	default:
		r.t.Fatalf("cannot measure a %T", s)
	}
	return size
}

// incompressible returns n messages with random bodies.
func incompressible(n, size int) []mq.Message {
	random, ms := rand.NewChaCha8([32]byte{}), make([]mq.Message, n)
	for i := range ms {
		ms[i] = mq.Message{Topic: topic, Body: make([]byte, size)}
		_, _ = random.Read(ms[i].Body) // never fails
	}
	return ms
}

func TestConsumedMessagesStayForTheRetentionAndThenGo(t *testing.T) {
	t.Parallel()
	for option, want := range map[time.Duration]time.Duration{0: 72 * time.Hour, time.Minute: time.Minute} {
		t.Run(option.String(), func(t *testing.T) {
			suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
				r.declareTopic(mq.TopicConfig{Retention: option})
				c := r.simple()
				r.send(series("%d", 10)...)
				pass(2 * want) // retention counts from the ack
				require.Len(t, c.drain(), 10)
				pass(want / 2)
				interrupt()

				pass(want/2 - 1)
				require.EqualValues(t, 10, r.retained())
				pass(want / 10)
				require.Zero(t, r.retained())
				require.Empty(t, r.stored(topic))
			})
		})
	}
}

func TestRetentionWaitsForTheSlowestGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		require.NoError(t, r.simpleIn("away", everything).Close())
		r.send("a", "b")
		require.Len(t, r.simple().drain(), 2)
		pass(24 * time.Hour)

		require.Equal(t, []string{"a#1", "b#1"}, tries(r.simpleIn("away", everything).drain()))
		pass(time.Minute - 1)
		require.EqualValues(t, 2, r.retained())
		pass(10 * time.Second)
		require.Empty(t, r.stored(topic))
	})
}

func TestGroupThatLeavesNoLongerKeepsMessages(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		r.send("leased", "unread")
		r.simpleIn("leaver", everything).next()
		require.Len(t, r.simple().drain(), 2)
		pass(time.Hour)
		require.NoError(t, r.Unsubscribe(t.Context(), "leaver", topic))
		pass(2 * time.Minute)
		require.Empty(t, r.stored(topic))
	})
}

func TestRetentionOfAnAbandonedMessageStartsWhenItIsAbandoned(t *testing.T) {
	suiteEach(t, map[string]func(*rig) error{
		"reset":       func(r *rig) error { return r.ResetOffset(r.t.Context(), "leaver", topic, mq.Latest()) },
		"unsubscribe": func(r *rig) error { return r.Unsubscribe(r.t.Context(), "leaver", topic) },
	}, func(t *testing.T, r *rig, abandon func(*rig) error) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		r.send("leased")
		require.Len(t, r.simpleIn("leaver", everything).receive(mq.ReceiveOptions{Invisible: time.Hour}), 1)
		require.Len(t, r.simple().drain(), 1)
		pass(50 * time.Second)
		require.NoError(t, abandon(r))

		pass(time.Minute - 1)
		require.EqualValues(t, 1, r.retained())
		pass(10 * time.Second)
		require.Zero(t, r.retained())
	})
}

func TestRetentionStartsAgainWhenATopicRegainsASubscriber(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		r.send("a")
		require.Len(t, r.simpleIn("leaver", everything).drain(), 1)
		pass(50 * time.Second)
		require.NoError(t, r.Unsubscribe(t.Context(), "leaver", topic))
		r.simpleIn("newcomer", mq.Subscription{Topic: topic, Start: mq.Latest()})

		pass(time.Minute - 1)
		require.EqualValues(t, 1, r.retained())
		pass(10 * time.Second)
		require.Zero(t, r.retained())
	})
}

func TestTopicWithoutSubscribersKeepsEverything(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		r.send("a", "b")
		pass(30 * 24 * time.Hour)
		interrupt()
		pass(time.Hour)
		require.Equal(t, []string{"a#1", "b#1"}, tries(r.simple().drain()))
	})
}

func TestUnfinishedMessagesOutlastTheirNeighbours(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Queues: 1, Retention: time.Minute})
		sent := r.send("A:leased", "B:retrying", "done", "A:behind", "B:behind", "done too")
		c := r.simple()
		leased := c.receive(mq.ReceiveOptions{Invisible: 2 * time.Hour})[0]
		c.nack(c.next(), mq.RetryAfter(2*time.Hour, errBoom))
		require.Equal(t, []string{"done", "done too"}, bodies(c.drain()))
		pass(time.Hour)
		require.Zero(t, r.retained())
		interrupt()
		pass(time.Hour)

		ds := r.simple().drain()
		require.Equal(t, []string{"A:leased#2", "A:behind#1"}, withPrefix(tries(ds), "A"))
		require.Equal(t, []string{"B:retrying#2", "B:behind#1"}, withPrefix(tries(ds), "B"))
		require.ElementsMatch(t, []mq.SendResult{sent[0], sent[1], sent[3], sent[4]}, each(ds, func(d *mq.Delivery) mq.SendResult {
			return mq.SendResult{ID: d.ID, QueueID: d.QueueID, Offset: d.Offset}
		}))
		require.Contains(t, each(ds, func(d *mq.Delivery) mq.Record { return d.Record }), leased.Record)
		pass(2 * time.Minute)
		require.Empty(t, r.stored(topic))
	})
}

func TestSpaceComesBackAfterRetention(t *testing.T) {
	t.Parallel()
	const count, size = 1024, 16 << 10
	for name, stuck := range map[string]int{"all consumed": 0, "a few stuck": 4} {
		t.Run(name, func(t *testing.T) {
			suiteWith(t, mq.Options{MemoryBytes: 4 << 20}, func(t *testing.T, r *rig) {
				r.declareTopic(mq.TopicConfig{Retention: time.Minute})
				ms := incompressible(count, size)
				for i := 0; i < count; i += 4 {
					r.sendMessages(ms[i : i+4]...)
				}
				var want []string
				c := r.simple()
				for i := range 4 {
					ds := c.receive(mq.ReceiveOptions{Max: count / 4})
					if i < stuck {
						c.nack(ds[0], mq.RetryAfter(time.Hour, errBoom))
						want = append(want, string(ds[0].Body))
						ds = ds[1:]
					}
					c.ack(ds...)
				}
				pass(time.Second)
				require.Greater(t, r.footprint(), int64(count*size))

				pass(10 * time.Minute)
				require.Less(t, r.footprint(), int64(count*size/8))
				pass(time.Hour)
				require.ElementsMatch(t, want, bodies(c.drain()))
			})
		})
	}
}

func TestSteadyTrafficLeavesNothingBehind(t *testing.T) {
	largeSuite(t, mq.Options{Flush: mq.FlushAsync, MemoryBytes: 8 << 20}, func(t *testing.T, r *rig) {
		const rounds, batch, size = 150, 100, 2 << 10
		r.declareTopic(mq.TopicConfig{Retention: 10 * time.Second})
		ms := incompressible(batch, size)
		for i := range batch / 2 {
			ms[i].Group = mq.MessageGroup(fmt.Sprint(i % 10))
		}
		acks := make(chan mq.MessageID, 2*rounds*batch)
		p := r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error {
			if d.Attempt == 1 && d.Offset%29 == 0 {
				return mq.RetryAfter(time.Second, errBoom)
			}
			acks <- d.ID
			return nil
		})
		var peak int64
		for range rounds {
			r.sendMessages(ms...)
			pass(time.Second)
			peak = max(peak, r.footprint())
		}
		pass(10 * time.Minute)
		require.NoError(t, p.stop())

		require.Equal(t, rounds*batch, len(acks))
		require.Zero(t, r.backlog())
		require.Empty(t, r.stored(topic))
		require.Less(t, peak, int64(rounds*batch*size/2), "space comes back while the traffic goes on")
		require.Less(t, r.footprint(), int64(rounds*batch*size/8))
	})
}

func TestWhatAPullGroupCommitsAfterAPurgeIsRetainedNoLonger(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 2, Retention: time.Minute})
		c := must(r.NewPullConsumer(t.Context(), group, everything, nil))
		r.send("purged", "purged too")
		require.Equal(t, 2, must(r.Purge(t.Context(), topic, nil)))
		pass(time.Minute)
		r.send("consumed")
		require.Len(t, must(c.Poll(t.Context(), nil)), 1)
		require.NoError(t, c.CommitPolled(t.Context()))
		pass(3 * time.Minute)
		require.Zero(t, must(r.Stats(t.Context())).Topics[0].Messages)
	})
}

func TestKeptMessageThatOvertakesAfterAResetStillExpires(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		c := r.simple()
		r.sendMessages(msg("plain"), mq.Message{Topic: topic, Body: []byte("urgent"), Priority: 9}, msg("last"))
		for _, d := range c.ready() {
			if string(d.Body) == "last" {
				c.ack(d)
			} else {
				c.nack(d, mq.Postpone(24*time.Hour))
			}
		}
		pass(10 * time.Minute)
		require.ElementsMatch(t, []string{"plain", "urgent"}, bodies(r.stored(topic)))

		require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.Earliest()))
		d := c.next()
		require.Equal(t, "urgent", string(d.Body))
		c.ack(d)
		pass(10 * time.Minute)
		c.drain()
		pass(10 * time.Minute)
		require.Empty(t, bodies(r.stored(topic)))
	})
}

// Time passes only while the broker is idle, so this test hangs if retention keeps coming back to the message.
func TestKeptMessageThatOvertakesAfterAResetLeavesRetentionIdle(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Retention: -1})
		c := r.simple()
		r.sendMessages(msg("plain"), mq.Message{Topic: topic, Body: []byte("urgent"), Priority: 9}, msg("last"))
		for _, d := range c.ready() {
			if string(d.Body) == "last" {
				c.ack(d)
			} else {
				c.nack(d, mq.Postpone(24*time.Hour))
			}
		}
		pass(time.Minute)
		require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.Earliest()))
		c.ack(c.next())
		pass(time.Minute)
		require.Equal(t, []string{"plain"}, bodies(c.drain()))
		pass(time.Minute)
		require.Zero(t, r.topicCounts().Messages)
	})
}
