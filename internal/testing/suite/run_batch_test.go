package suite_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

const linger = 100 * time.Millisecond

// batcher is a running RunBatch. Its calls are the batches, as in "A:1#1 A:2#1".
type batcher struct{ *pusher }

// runBatch runs a push consumer on batches until the test ends. A nil handler acks everything.
func (r *rig) runBatch(push mq.PushOptions, opts mq.BatchOptions, h mq.BatchHandler) batcher {
	r.t.Helper()
	return batcher{r.startPusher(group, everything, push, func(ctx context.Context, p *pusher) error {
		return p.RunBatch(ctx, func(ctx context.Context, ds []*mq.Delivery) error {
			p.note(strings.Join(tries(ds), " "))
			if h == nil {
				return nil
			}
			return h(ctx, ds)
		}, &opts)
	})}
}

func (b batcher) sizes() []int {
	return each(b.calls(), func(call string) int { return len(strings.Fields(call)) })
}

func (b batcher) tries() []string { return strings.Fields(strings.Join(b.calls(), " ")) }

// firstBatch returns a handler that gives the first batch to h, and acks the others.
func firstBatch(h mq.BatchHandler) mq.BatchHandler {
	var once sync.Once
	return func(ctx context.Context, ds []*mq.Delivery) (err error) {
		first := false
		once.Do(func() { first = true })
		if first {
			return h(ctx, ds)
		}
		return nil
	}
}

func returning(err error) mq.BatchHandler {
	return func(context.Context, []*mq.Delivery) error { return err }
}

func TestATrickleGivesBatchesThatFillOrLinger(t *testing.T) {
	suiteEach(t, map[string]string{"unordered": "%d", "one group": "A:%d"}, func(t *testing.T, r *rig, format string) {
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{Max: 20, Linger: time.Second}, nil)
		for _, body := range series(format, 43) {
			r.send(body)
			pass(10 * time.Millisecond)
		}
		require.Equal(t, []int{20, 20}, b.sizes())
		pass(time.Second - 31*time.Millisecond)
		require.Len(t, b.calls(), 2, "the linger counts from a batch's first message")
		pass(2 * time.Millisecond)
		require.Equal(t, []int{20, 20, 3}, b.sizes())
		require.Equal(t, series(format+"#1", 43), b.tries())
		require.Zero(t, r.backlog())
	})
}

func TestConsumersOfAGroupFillOneBatchAtATime(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		first := r.runBatch(mq.PushOptions{}, mq.BatchOptions{Max: 10}, nil)
		second := r.runBatch(mq.PushOptions{}, mq.BatchOptions{Max: 10}, nil)
		for _, body := range series("A:%d", 30) {
			r.send(body)
			synctest.Wait()
		}
		require.Equal(t, []int{10, 10, 10}, append(first.sizes(), second.sizes()...))
	})
}

func TestABatchGetsWhatAnotherConsumerHasPutBehindItsRun(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1")
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{}, nil)
		other := r.simple()
		for _, body := range []string{"A:2", "A:3", "A:4"} {
			r.send(body)
			require.Empty(t, other.ready())
		}
		pass(linger)
		require.Equal(t, []string{"A:1#1 A:2#1 A:3#1 A:4#1"}, b.calls())
	})
}

func TestABacklogInFewGroupsGivesFullBatchesInOrder(t *testing.T) {
	suiteEach(t, map[string]int{"one handler": 1, "many": 20}, func(t *testing.T, r *rig, concurrency int) {
		var backlog []string
		for i := range 5000 {
			backlog = append(backlog, fmt.Sprintf("%c:%d", 'A'+i%5, i/5))
		}
		r.send(backlog...)
		b := r.runBatch(mq.PushOptions{Concurrency: concurrency}, mq.BatchOptions{}, nil)
		pass(linger / 2)
		require.Equal(t, slices.Repeat([]int{100}, 50), b.sizes())
		for _, name := range []string{"A", "B", "C", "D", "E"} {
			require.Equal(t, series(name+":%d#1", 1000), withPrefix(b.tries(), name))
		}
		require.Zero(t, r.backlog())
	})
}

func TestThoseBehindAFailureComeBackAfterIt(t *testing.T) {
	orders := map[string]mq.Order{"by group": mq.OrderByGroup, "by queue": mq.OrderByQueue}
	suiteEach(t, orders, func(t *testing.T, r *rig, order mq.Order) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.declareGroup(mq.ConsumerGroupConfig{Order: order, Backoff: []time.Duration{time.Minute}})
		r.send("A:1", "A:2", "B:1", "A:3", "A:4", "plain")
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{}, firstBatch(func(_ context.Context, ds []*mq.Delivery) error {
			for _, d := range ds {
				d.SendOnAck(mq.Message{Topic: "out", Body: d.Body})
			}
			return mq.BatchError{1: errBoom, 4: mq.DeadLetter(errBoom)}
		}))
		pass(time.Minute)
		require.Len(t, b.calls(), 1)
		pass(time.Second)
		again, acked := "A:2#2 A:3#1 A:4#1", []string{"A:1", "B:1", "plain"}
		if order == mq.OrderByQueue {
			again, acked = "A:2#2 B:1#1 A:3#1 A:4#1 plain#1", acked[:1]
		}
		require.Equal(t, []string{again}, b.calls()[1:])
		require.Equal(t, acked, bodies(r.stored("out")))
		require.Zero(t, r.backlog())
	})
}

func TestWhatABatchHandlersResultMeans(t *testing.T) {
	all := []string{"a#2", "b#2", "c#2"}
	type result struct {
		handler           mq.BatchHandler
		soon, later, dead []string // What comes back within a minute and after the backoff, and what never does.
	}
	changing := func(change func([]*mq.Delivery), err error) mq.BatchHandler {
		return func(_ context.Context, ds []*mq.Delivery) error {
			change(ds)
			return err
		}
	}
	reverse := slices.Reverse[[]*mq.Delivery]
	dropFirst := func(ds []*mq.Delivery) { _ = slices.Delete(ds, 0, 1) }
	second := mq.BatchError{1: errBoom}
	cases := map[string]result{
		"an error":            {handler: returning(errBoom), later: all},
		"RetryAfter":          {handler: returning(mq.RetryAfter(time.Second, errBoom)), soon: all},
		"Postpone":            {handler: returning(mq.Postpone(time.Second)), soon: []string{"a#1", "b#1", "c#1"}},
		"DeadLetter":          {handler: returning(mq.DeadLetter(errBoom)), dead: []string{"a", "b", "c"}},
		"a panic":             {handler: changing(func([]*mq.Delivery) { panic("boom") }, nil), later: all},
		"Goexit":              {handler: changing(func([]*mq.Delivery) { runtime.Goexit() }, nil), later: all},
		"nil":                 {handler: returning(mq.BatchError(nil))},
		"nil values":          {handler: returning(mq.BatchError{0: nil, 1: errBoom}), later: all[1:2]},
		"wrapped":             {handler: returning(errors.Join(fmt.Errorf("insert: %w", second))), later: all[1:2]},
		"wrapped and empty":   {handler: returning(fmt.Errorf("insert: %w", mq.BatchError{0: nil})), later: all},
		"joined":              {handler: returning(errors.Join(mq.BatchError{1: mq.DeadLetter(nil)}, errBoom)), later: all},
		"within a choice":     {handler: returning(mq.DeadLetter(second)), dead: []string{"b"}},
		"too high":            {handler: returning(mq.DeadLetter(mq.BatchError{3: errBoom})), later: all},
		"negative":            {handler: returning(mq.BatchError{-1: nil}), later: all},
		"reordered":           {handler: changing(reverse, mq.BatchError{0: errBoom}), later: all[2:]},
		"cleared":             {handler: changing(func(ds []*mq.Delivery) { clear(ds) }, second), later: all[1:2]},
		"shortened":           {handler: changing(dropFirst, second), later: all[2:]},
		"beyond what is left": {handler: changing(dropFirst, mq.BatchError{2: errBoom}), later: all},
		"choices": {
			handler: returning(mq.BatchError{0: mq.RetryAfter(time.Second, errBoom), 1: mq.Postpone(time.Second), 2: mq.DeadLetter(errBoom)}),
			soon:    []string{"a#2", "b#1"}, dead: []string{"c"},
		},
	}
	suiteEach(t, cases, func(t *testing.T, r *rig, want result) {
		r.declareGroup(mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Hour}})
		r.send("a", "b", "c")
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{}, firstBatch(want.handler))
		pass(time.Minute)
		require.ElementsMatch(t, want.soon, b.tries()[3:])
		pass(time.Hour)
		require.ElementsMatch(t, want.later, b.tries()[3+len(want.soon):])
		require.Equal(t, want.dead, bodies(r.deadLetters()))
		require.Zero(t, r.backlog())
	})
}

func TestAnIndexOutOfRangeIsNamedInTheReason(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send("a")
		r.runBatch(mq.PushOptions{}, mq.BatchOptions{Linger: -1}, returning(mq.BatchError{7: errBoom}))
		require.Contains(t, r.deadLetters()[0].Dead.Reason, "has the index 7, and the batch has 1 messages")
	})
}

func TestAWholeBatchsFailureCountsAgainstTheFirstOfEachGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1", "A:2", "B:1", "B:2", "plain")
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{}, firstBatch(returning(errBoom)))
		pass(time.Hour)
		require.Equal(t, []string{"A:1#1 A:2#1 B:1#1 B:2#1 plain#1", "A:1#2 A:2#1 B:1#2 B:2#1 plain#2"}, b.calls())
	})
}

func TestARefusedSendOnAckHoldsBackTheRestOfItsGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1", "A:2", "A:3")
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{}, firstBatch(func(_ context.Context, ds []*mq.Delivery) error {
			ds[1].SendOnAck(mq.Message{Topic: "no such name"})
			ds[2].SendOnAck(mq.Message{Topic: "out"})
			return nil
		}))
		pass(time.Hour)
		require.Equal(t, []string{"A:1#1 A:2#1 A:3#1", "A:2#2 A:3#1"}, b.calls())
		require.NotContains(t, r.topicNames(), "out")
	})
}

func TestABatchThatTimesOutKeepsItsGroupsUntilItReturns(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1", "A:2", "B:1", "plain")
		release := make(chan struct{})
		opts := mq.PushOptions{Concurrency: 1, HandlerTimeout: time.Second}
		b := r.runBatch(opts, mq.BatchOptions{}, firstBatch(func(ctx context.Context, _ []*mq.Delivery) error {
			<-ctx.Done()
			<-release
			return nil
		}))
		pass(time.Minute)
		require.Equal(t, []string{"plain#2"}, b.calls()[1:])
		close(release)
		pass(time.Second)
		require.ElementsMatch(t, []string{"A:1#2", "A:2#1", "B:1#2"}, strings.Fields(b.calls()[2]))
	})
}

func TestAStopSpendsNoAttemptOfABatch(t *testing.T) {
	suiteEach(t, map[string]time.Duration{"lingering": 0, "running": linger}, func(t *testing.T, r *rig, wait time.Duration) {
		r.send("A:1", "A:2", "plain")
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{}, func(ctx context.Context, _ []*mq.Delivery) error {
			<-ctx.Done()
			return ctx.Err()
		})
		pass(wait)
		require.NoError(t, b.stop())
		require.Len(t, b.calls(), int(wait/linger))
		require.ElementsMatch(t, []string{"A:1#1", "A:2#1", "plain#1"}, tries(r.simple().drain()))
	})
}

func TestAStopKeepsTheAcksOfABatchThatFinishes(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1", "A:2", "plain")
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{Max: 3}, func(context.Context, []*mq.Delivery) error {
			time.Sleep(time.Second)
			return nil
		})
		require.NoError(t, b.stop())
		require.Zero(t, r.backlog())
	})
}

func TestABatchIsBoundedInBytes(t *testing.T) {
	largeSuite(t, mq.Options{}, func(t *testing.T, r *rig) {
		for range 9 {
			r.sendMessages(mq.Message{Topic: topic, Body: make([]byte, 2<<20)})
		}
		var sizes []int
		c := must(r.NewPushConsumer(t.Context(), group, everything, &mq.PushOptions{Concurrency: 1}))
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		require.NoError(t, c.RunBatch(ctx, func(_ context.Context, ds []*mq.Delivery) error {
			sizes = append(sizes, len(ds))
			require.Len(t, ds[0].Body, 2<<20)
			return nil
		}, nil))
		require.Contains(t, [][]int{{8, 1}, {3, 3, 3}}, sizes, "a server stops sooner, for the sake of its memory")
	})
}

func TestAConsumersRateLimitCountsBatches(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Trace: true})
		r.send(series("A:%d", 50)...)
		b := r.runBatch(mq.PushOptions{RateLimit: 1}, mq.BatchOptions{Max: 10}, nil)
		pass(2500 * time.Millisecond)
		require.Equal(t, []int{10, 10, 10}, b.sizes())
	})
}

func TestSuspectsOfACrashAreBatchesByThemselves(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.simple()
		r.send("A:1", "A:2", "plain")
		r.crash()
		r.send("A:3", "A:4", "new")
		b := r.runBatch(mq.PushOptions{Concurrency: 1}, mq.BatchOptions{}, nil)
		pass(time.Second)
		require.ElementsMatch(t, []string{"A:1#1", "A:2#1", "plain#1"}, b.calls()[:3])
		require.Equal(t, []int{1, 1, 1, 3}, b.sizes())
	})
}

func TestABatchLosesWhatIsTakenBackWhileItLingers(t *testing.T) {
	type change struct {
		apply func(r *rig)
		want  []string
	}
	suiteEach(t, map[string]change{
		"purge": {func(r *rig) {
			must(r.Purge(r.t.Context(), topic, nil))
			r.send("A:3")
		}, []string{"A:3#1"}},
		"reset to the end":   {func(r *rig) { check(r.ResetOffset(r.t.Context(), group, topic, mq.Latest())) }, nil},
		"reset to the start": {func(r *rig) { check(r.ResetOffset(r.t.Context(), group, topic, mq.Earliest())) }, []string{"A:1#1 A:2#1 plain#1"}},
		"pause":              {func(r *rig) { check(r.Pause(r.t.Context(), group, topic)) }, nil},
		"pause and resume": {func(r *rig) {
			check(r.Pause(r.t.Context(), group, topic))
			pass(time.Second)
			check(r.Resume(r.t.Context(), group, topic))
		}, []string{"A:1#1 A:2#1 plain#1"}},
	}, func(t *testing.T, r *rig, c change) {
		r.send("A:1", "A:2", "plain")
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{}, nil)
		c.apply(r)
		pass(time.Minute)
		require.Equal(t, c.want, b.calls())
	})
}

func TestEachBroadcastConsumerGetsWholeBatches(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		first := r.runBatch(mq.PushOptions{Broadcast: true}, mq.BatchOptions{}, nil)
		second := r.runBatch(mq.PushOptions{Broadcast: true}, mq.BatchOptions{}, nil)
		r.send("A:1", "A:2")
		r.send("plain")
		pass(linger)
		require.Equal(t, []string{"A:1#1 A:2#1 plain#1"}, first.calls())
		require.Equal(t, first.calls(), second.calls())
	})
}

func TestRunBatchRefusesBadArgumentsAndStaysOpen(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := must(r.NewPushConsumer(t.Context(), group, everything, nil))
		require.ErrorIs(t, c.RunBatch(t.Context(), nil, nil), mq.ErrInvalid)
		for _, size := range []int{-1, 10_001} {
			err := c.RunBatch(t.Context(), returning(nil), &mq.BatchOptions{Max: size})
			require.ErrorIs(t, err, mq.ErrInvalid)
			require.ErrorContains(t, err, fmt.Sprintf("Max is %d", size))
		}
		r.send("a")
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		require.NoError(t, c.RunBatch(ctx, returning(nil), nil))
		require.Zero(t, r.backlog())
	})
}

func TestBatchesKeepUpWithAGroupsRateLimit(t *testing.T) {
	limits := map[string]mq.ConsumerGroupConfig{"group": {RateLimit: 50}, "tenant": {TenantRateLimit: 50}}
	suiteEach(t, limits, func(t *testing.T, r *rig, cfg mq.ConsumerGroupConfig) {
		r.declareGroup(cfg)
		r.send(series("A:%d", 200)...)
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{Linger: time.Second}, nil)
		pass(2500 * time.Millisecond)
		require.Len(t, b.calls(), 2)
		require.InDelta(t, 100, len(b.tries()), 3)
		require.Equal(t, series("A:%d#1", len(b.tries())), b.tries())
	})
}

func TestABatchDoesNotLingerForMessagesThatItHoldsUp(t *testing.T) {
	suiteEach(t, map[string]string{"unordered": "%d", "ordered": "A:%d"}, func(t *testing.T, r *rig, format string) {
		r.declareGroup(mq.ConsumerGroupConfig{TenantConcurrency: 5})
		r.send(series(format, 100)...)
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{Linger: time.Minute}, nil)
		pass(time.Second)
		require.Equal(t, slices.Repeat([]int{5}, 19), b.sizes(), "the last one waits for other tenants")
		r.send(fmt.Sprintf(format, 100))
		pass(time.Second)
		require.Equal(t, series(format+"#1", 100), b.tries())
	})
}

func TestTenantsAndPrioritiesLeaveBatchesFull(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		var ms []mq.Message
		for i := range 1000 {
			m := msg(fmt.Sprintf("%c:%d", 'A'+i%5, i/5))
			m.Tenant, m.Priority = string(m.Group), i%3
			ms = append(ms, m)
		}
		r.sendMessages(ms...)
		b := r.runBatch(mq.PushOptions{}, mq.BatchOptions{}, nil)
		pass(linger / 2)
		require.Equal(t, slices.Repeat([]int{100}, 10), b.sizes())
		require.Equal(t, series("C:%d#1", 200), withPrefix(b.tries(), "C"))
	})
}
