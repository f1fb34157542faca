package node_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestEveryKindOfStateSurvivesTheLeader(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, _ := l.found()
		ctx := t.Context()
		var checks atomic.Int32
		p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) {
			checks.Add(1)
			return mq.TxCommit, nil
		}})
		c, err := b.NewSimpleConsumer(ctx, "billing", orders, &mq.SimpleOptions{Invisible: time.Hour})
		require.NoError(t, err)
		once, delayed := order("acked"), order("delayed")
		once.DedupKey, delayed.Delay = "key", 20*time.Second
		_, err = p.SendBatch(ctx, []mq.Message{once, order("retried"), order("leased"), delayed})
		require.NoError(t, err)
		ds, err := c.Receive(ctx, &mq.ReceiveOptions{Max: 3})
		require.NoError(t, err)
		require.NoError(t, c.Ack(ctx, ds[0]))
		require.NoError(t, c.Nack(ctx, ds[1], nil))
		_, err = p.Prepare(ctx, order("half"))
		require.NoError(t, err)

		l.kill(leader)
		again, err := p.Send(ctx, once)
		require.NoError(t, err)
		require.True(t, again.Duplicate)
		require.NoError(t, c.Ack(ctx, ds[2]))
		pass(time.Minute)
		ds, err = c.Receive(ctx, &mq.ReceiveOptions{Max: 10})
		require.NoError(t, err)
		var got []string
		for _, d := range ds {
			got = append(got, fmt.Sprint(string(d.Body), d.Attempt))
		}
		require.ElementsMatch(t, []string{"retried2", "half1", "delayed1"}, got)
		require.EqualValues(t, 1, checks.Load())
	})
}

func TestSendsThatFailoversInterruptAreStoredOnce(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.found()
		replica := l.add("d")
		replica.nonVoter = true
		l.start(replica)
		var senders sync.WaitGroup
		var want []string
		for sender := range 4 {
			var bodies []string
			for n := range 60 {
				bodies = append(bodies, fmt.Sprint(sender, " ", n))
			}
			want = append(want, bodies...)
			senders.Go(func() {
				for _, body := range bodies {
					_, err := replica.NewProducer(nil).Send(t.Context(), order(body))
					assert.NoError(t, err)
					time.Sleep(250 * time.Millisecond)
				}
			})
		}
		for range 5 {
			leader := l.leader(replica)
			time.Sleep(500 * time.Millisecond)
			l.kill(leader)
			time.Sleep(2 * time.Second)
			l.start(leader)
		}
		senders.Wait()
		require.ElementsMatch(t, want, l.stored(replica.Broker))
	})
}

func TestLeaderThatIsCutOffNeitherConfirmsNorDelivers(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, _ := l.found()
		l.send(b, "before")
		c, err := leader.NewPushConsumer(t.Context(), "billing", orders, nil)
		require.NoError(t, err)
		leader.unplug()
		pass(260 * time.Millisecond) // it has not noticed yet, and no other can have been elected
		require.Equal(t, leader.id, leader.node.Leader())

		delivered := make(chan string, 2)
		go func() {
			_ = c.Run(t.Context(), func(_ context.Context, d *mq.Delivery) error { // it ends with the test
				delivered <- string(d.Body)
				return nil
			})
		}()
		_, err = leader.NewProducer(nil).Send(t.Context(), order("lost"))
		require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
		_, err = leader.NewProducer(nil).Send(t.Context(), order("refused"))
		require.ErrorIs(t, err, mq.ErrUnavailable)
		require.ErrorContains(t, err, "no leader")
		require.Empty(t, delivered)
		require.Empty(t, leader.node.Leader())

		l.send(b, "after")
		require.Equal(t, []string{"before"}, l.stored(leader.ownCopy()))
		l.plugIn(leader)
		require.ElementsMatch(t, []string{"before", "after"}, []string{<-delivered, <-delivered})
		require.Equal(t, []string{"before", "after"}, l.stored(leader.Broker))
	})
}

func TestRunningHandlersKeepTheirMessagesThroughAFailover(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, c := l.found()
		var calls atomic.Int32
		for _, m := range []*machine{b, c} {
			consumer, err := m.NewPushConsumer(t.Context(), "billing", orders, &mq.PushOptions{Concurrency: 5})
			require.NoError(t, err)
			go func() {
				_ = consumer.Run(t.Context(), func(_ context.Context, d *mq.Delivery) error { // it ends with the test
					calls.Add(1)
					wait, err := time.ParseDuration(string(d.Body))
					time.Sleep(wait)
					return err
				})
			}()
		}
		l.send(b, "1.1s", "20s", "1.2s", "20s", "20s", "20s") // two finish while there is no leader
		pass(time.Second)
		l.kill(leader)
		pass(time.Minute)
		require.EqualValues(t, 6, calls.Load())
		backlog, err := b.Backlog(t.Context(), "billing", "orders")
		require.NoError(t, err)
		require.Zero(t, backlog)
	})
}

func TestBroadcastConsumersMissNothingInAFailover(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, c := l.found()
		heard := make(chan string, 10)
		for _, m := range []*machine{b, c} {
			consumer, err := m.NewPushConsumer(t.Context(), "caches", orders, &mq.PushOptions{Broadcast: true, Concurrency: 1})
			require.NoError(t, err)
			go func() {
				_ = consumer.Run(t.Context(), func(_ context.Context, d *mq.Delivery) error { // it ends with the test
					time.Sleep(20 * time.Second)
					heard <- string(d.Body)
					return nil
				})
			}()
		}
		l.send(b, "running", "waiting")
		pass(time.Second)
		l.kill(leader)
		l.send(b, "meanwhile")
		pass(2 * time.Minute)
		close(heard)
		var all []string
		for body := range heard {
			all = append(all, body)
		}
		require.Equal(t, []string{"running", "running", "waiting", "waiting", "meanwhile", "meanwhile"}, all)
	})
}

func TestLeaderThatClosesHandsOver(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, _ := l.found()
		began := time.Now()
		require.NoError(t, leader.Close())
		l.send(b, "a")
		require.Less(t, time.Since(began), 250*time.Millisecond)
		_, err := leader.Topics(t.Context())
		require.ErrorIs(t, err, mq.ErrClosed)
	})
}

func TestNodeWhoseDiskFailsStopsAlone(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, _ := l.found()
		leader.diskFails.Store(true)
		l.send(b, "a")
		<-leader.Done()
		require.ErrorContains(t, leader.Err(), "the disk is gone")
		require.Equal(t, []string{"a"}, l.stored(b.Broker))
	})
}

func TestLeaderSyncsBesideItsFollowersAndNothingCountsBeforeItHas(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, c := l.found()
		l.send(leader, "before")
		l.kill(c)
		pass(time.Second)
		var replicated, confirmed atomic.Bool
		synced := make(chan struct{})
		leader.onSync.Store(new(func() { <-synced }))
		b.onAppend.Store(new(func() { replicated.Store(true) }))
		go func() {
			_, err := leader.NewProducer(nil).Send(t.Context(), order("after"))
			confirmed.Store(err == nil)
		}()
		pass(400 * time.Millisecond)
		assert.True(t, replicated.Load())
		assert.False(t, confirmed.Load())
		assert.Equal(t, []string{"before"}, l.stored(b.ownCopy()))

		close(synced)
		pass(time.Second)
		require.True(t, confirmed.Load())
		require.Equal(t, []string{"before", "after"}, l.stored(b.ownCopy()))
	})
}

func TestBacklogIsSuspectOnlyIfAConsumerHasDiedWithTheLeader(t *testing.T) {
	for name, onLeader := range map[string]bool{"it has": true, "none has": false} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				leader, b, _ := l.found()
				const backlog = 200
				_, err := b.NewProducer(nil).SendBatch(t.Context(), slices.Repeat([]mq.Message{order("a")}, backlog))
				require.NoError(t, err)
				if onLeader {
					_, err = leader.NewPushConsumer(t.Context(), "billing", orders, nil)
					require.NoError(t, err)
				}
				c, err := b.NewPushConsumer(t.Context(), "billing", orders, &mq.PushOptions{Concurrency: 1})
				require.NoError(t, err)
				var handled atomic.Int32
				begin := make(chan struct{})
				go func() {
					_ = c.Run(t.Context(), func(context.Context, *mq.Delivery) error { // it ends with the test
						<-begin
						handled.Add(1)
						return nil
					})
				}()
				pass(time.Second)
				l.kill(leader)
				close(begin)
				before := b.entries()
				pass(time.Minute)
				require.GreaterOrEqual(t, int(handled.Load()), backlog)
				commits := b.entries() - before
				require.Equal(t, onLeader, commits > backlog/2, "%d commits", commits) // a suspect's start is written
			})
		})
	}
}

func TestFirstMemberCampaignsOnlyWithoutALeader(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.found()
		require.Equal(t, "a", a.id)
		l.kill(a)
		before := l.cluster(b)
		l.start(a)
		pass(5 * time.Second)
		after := l.cluster(a)
		require.Equal(t, before.Leader, after.Leader)
		require.Equal(t, before.LogTerm, after.LogTerm)

		l.cutPower(a, b, c)
		began := time.Now()
		l.start(b, c, a)
		require.Equal(t, a, l.leader(a))
		require.Less(t, time.Since(began), 500*time.Millisecond, "no election timeout has passed")
	})
}
