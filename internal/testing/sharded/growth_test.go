package sharded_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestMessageGroupsStayInOrderAsATopicGrows(t *testing.T) {
	inLab(t, "abc", 4, func(t *testing.T, l *lab) {
		a, b := l.machines["a"].Broker, l.machines["b"].Broker
		var stuck atomic.Bool
		stuck.Store(true)
		h := l.consume(b, "orders", func(_ context.Context, d *mq.Delivery) error {
			if stuck.Load() && len(d.Group) == 1 {
				return mq.RetryAfter(5*time.Second, errors.New("not yet"))
			}
			return nil
		})
		var sent []string
		for step, shards := range []int{1, 2, 4} {
			require.Len(t, l.declare(a, "orders", shards), shards)
			bodies := series("%d:"+string(rune('a'+step)), 40)
			l.send(b, "orders", bodies...)
			sent = append(sent, bodies...)
		}
		free := slices.DeleteFunc(slices.Clone(sent), func(body string) bool { return body[1] == ':' })
		l.await("the groups that are not stuck", func() bool { return len(h.acked()) >= len(free) })
		require.Equal(t, byGroup(free), byGroup(h.acked()))
		require.EqualValues(t, 3, must(a.GroupBacklog(l.ctx, "billing", "orders", "7")))

		stuck.Store(false)
		l.await("the rest", func() bool { return len(h.acked()) >= len(sent) })
		require.Equal(t, byGroup(sent), byGroup(h.acked()))
		for _, s := range l.cluster().Shards {
			require.Positive(t, s.Bytes)
		}
		_, err := a.UpdateTopic(l.ctx, "orders", func(c *mq.TopicConfig) { c.Shards = 2 })
		require.ErrorIs(t, err, mq.ErrInvalid)
	})
}

func TestOrderOverGrowthOutlastsARestartAndAReset(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		before, after := series("%d:before", 20), series("%d:after", 20)
		require.NoError(t, a.Subscribe(l.ctx, "billing", mq.Subscription{Topic: "orders"}))
		l.send(a, "orders", before...)
		l.declare(a, "orders", 3)
		l.send(a, "orders", after...)
		l.kill("a", "b", "c")
		l.start("a", "b", "c")
		a = l.machines["a"].Broker

		drain := func(group string) {
			var got []string
			c := must(a.NewSimpleConsumer(l.ctx, group, mq.Subscription{Topic: "orders"}, nil))
			for len(got) < 40 {
				ds := must(c.Receive(l.ctx, &mq.ReceiveOptions{Max: 1, Wait: 10 * time.Second}))
				require.Len(t, ds, 1)
				require.NoError(t, c.Ack(l.ctx, ds...))
				got = append(got, string(ds[0].Body))
			}
			require.Equal(t, byGroup(slices.Concat(before, after)), byGroup(got))
		}
		drain("billing")
		drain("newcomer")
		require.NoError(t, a.ResetOffset(l.ctx, "billing", "orders", mq.Earliest()))
		drain("billing")
	})
}

func TestDedupKeysHoldAsATopicGrows(t *testing.T) {
	inLab(t, "abc", 4, func(t *testing.T, l *lab) {
		a, p := l.machines["a"].Broker, l.machines["b"].NewProducer(nil)
		ids := map[string]mq.MessageID{}
		var keys []string
		for step, shards := range []int{1, 2, 4, 4} {
			l.declare(a, "orders", shards)
			keys = slices.Concat(keys, series("plain %d "+string(rune('a'+step)), 10), series("%d:"+string(rune('a'+step)), 10))
			for _, key := range keys {
				m := message("orders", key)
				m.DedupKey = key
				sent := must(p.Send(l.ctx, m))
				first, again := ids[key]
				require.Equal(t, again, sent.Duplicate, key)
				require.True(t, !again || sent.ID == first, key)
				ids[key] = sent.ID
			}
		}
		require.ElementsMatch(t, keys, l.stored(a, "orders"))
	})
}

func TestATransactionFromBeforeGrowthKeepsItsPlace(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		l.declare(a, "orders", 1)
		h := l.consume(a, "orders", nil)
		halves, after := series("%d:half", 12), series("%d:after", 12)
		tx := must(undecided(a).Prepare(l.ctx, each(halves, func(body string) mq.Message { return message("orders", body) })...))
		l.declare(a, "orders", 3)
		pass(5 * time.Second)
		require.NoError(t, tx.Commit(l.ctx))
		l.send(a, "orders", after...)
		l.await("all", func() bool { return len(h.acked()) == 24 })
		require.Equal(t, byGroup(slices.Concat(halves, after)), byGroup(h.acked()))
	})
}

func TestDelaysAndSchedulesOutlastGrowth(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		h := l.consume(a, "orders", nil)
		var delayed []mq.MessageID
		for _, body := range series("%d:delayed", 6) {
			m := message("orders", body)
			m.Delay = 5 * time.Second
			delayed = append(delayed, must(a.NewProducer(nil).Send(l.ctx, m)).ID)
			must(a.DeclareSchedule(l.ctx, "tick-"+body[:1], mq.ScheduleConfig{Cron: "@every 10s", Message: message("orders", body[:1]+":tick")}))
		}
		l.declare(a, "orders", 3)
		require.NoError(t, a.Cancel(l.ctx, "orders", delayed[0]))
		pass(21 * time.Second)
		ticks := series("%d:tick", 6)
		require.ElementsMatch(t, slices.Concat(series("%d:delayed", 6)[1:], ticks, ticks), h.acked())
		require.Len(t, must(a.Schedules(l.ctx)), 6)
		for _, body := range ticks {
			require.NoError(t, a.DeleteSchedule(l.ctx, "tick-"+strings.TrimSuffix(body, ":tick")))
		}
		require.Empty(t, must(a.Schedules(l.ctx)))
	})
}

func TestRetriesWithoutMessageGroupsHoldUpNoNewShard(t *testing.T) {
	inLab(t, "abc", 2, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		var tried atomic.Int32
		h := l.consume(a, "orders", func(_ context.Context, d *mq.Delivery) error {
			if string(d.Body) == "old" {
				tried.Add(1)
				return mq.RetryAfter(time.Hour, errors.New("later"))
			}
			return nil
		})
		for range 42 {
			must(a.NewProducer(nil).SendBatch(l.ctx, each(series("%d", 100), func(string) mq.Message { return message("orders", "old") })))
		}
		l.await("tries", func() bool { return tried.Load() == 4200 })
		l.declare(a, "orders", 2)
		l.send(a, "orders", series("%d", 10)...)
		pass(20 * time.Second)
		require.Len(t, h.acked(), 10)
	})
}

func TestAPullConsumerNeedNotCommitToReadANewShard(t *testing.T) {
	inLab(t, "abc", 2, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		c := must(a.NewPullConsumer(l.ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
		l.send(a, "orders", "old")
		l.declare(a, "orders", 2)
		l.send(a, "orders", series("%d", 10)...)
		n := 0
		for range 10 {
			n += len(must(c.Poll(l.ctx, &mq.PollOptions{Wait: time.Second})))
		}
		require.Equal(t, 11, n)
	})
}

func TestAUniqueJobSendsItsSuccessorOverGrowth(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		job := func(key, body string) mq.Message {
			return mq.Message{Topic: "jobs", DedupKey: key, DedupMode: mq.DedupUntilDone, Body: []byte(body)}
		}
		for _, key := range series("k%d", 9) {
			must(a.NewProducer(nil).Send(l.ctx, job(key, "1")))
		}
		l.declare(a, "jobs", 3)
		h := l.consume(a, "jobs", func(_ context.Context, d *mq.Delivery) error {
			if len(d.Body) < 3 {
				d.SendOnAck(job(d.DedupKey, string(d.Body)+"1"))
			}
			return nil
		})
		pass(10 * time.Second)
		require.Len(t, h.acked(), 27)
	})
}

func TestAConsumerReturnsToAShardWhoseTopicWasDeleted(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			inLab(t, "abc", 2, func(t *testing.T, l *lab) {
				client, _ := l.dial("a", "b", "c")
				require.NotEqual(t, l.declare(client, "orders", 1), l.declare(client, "old", 1))
				c := must(client.NewSimpleConsumer(l.ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
				require.NoError(t, c.Subscribe(l.ctx, mq.Subscription{Topic: "old"}))
				require.NoError(t, client.DeleteTopic(l.ctx, "old"))
				if restart {
					l.kill("a", "b", "c")
					l.start("a", "b", "c")
					l.settle()
				}
				require.Len(t, l.declare(client, "orders", 2), 2)
				l.send(client, "orders", series("%d", 10)...)
				got := 0
				for range 10 {
					ds := must(c.Receive(l.ctx, &mq.ReceiveOptions{Max: 10, Wait: 2 * time.Second}))
					require.NoError(t, c.Ack(l.ctx, ds...))
					got += len(ds)
				}
				require.Equal(t, 10, got)
			})
		})
	}
}
