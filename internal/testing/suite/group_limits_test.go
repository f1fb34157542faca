package suite_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAGroupsRateHoldsOverAllOfItsConsumers(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{RateLimit: 10})
		r.sendAll(of(0, "", series("%d", 100)...))
		pushers := []*pusher{r.push(mq.PushOptions{}, nil), r.push(mq.PushOptions{}, nil), r.push(mq.PushOptions{}, nil)}
		calls := func() (n int) {
			for _, p := range pushers {
				n += len(p.calls())
			}
			return n
		}
		pass(2950 * time.Millisecond)
		require.Equal(t, 30, calls())
		require.True(t, must(r.Stats(t.Context())).Subscriptions[0].RateLimited)
		require.Empty(t, r.simple().ready())

		r.declareGroup(mq.ConsumerGroupConfig{RateLimit: -1})
		pass(time.Millisecond)
		require.Equal(t, 100, calls())
	})
}

func TestAGroupsTopicsShareItsRate(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.needsOneShard()
		r.declareGroup(mq.ConsumerGroupConfig{RateLimit: 10})
		var pushers []*pusher
		for _, name := range []string{"a", "b", "c"} {
			r.sendTo(name, series("%d", 40)...)
			pushers = append(pushers, r.pushIn(group, mq.Subscription{Topic: name}, mq.PushOptions{}, nil))
		}
		pass(2950 * time.Millisecond)
		for _, p := range pushers {
			require.InDelta(t, 10, len(p.calls()), 1)
		}
	})
}

func TestAHighRateIsNotExceededInBursts(t *testing.T) {
	configs := map[string]mq.ConsumerGroupConfig{"group": {RateLimit: 1000}, "tenant": {TenantRateLimit: 1000}}
	suiteEach(t, configs, func(t *testing.T, r *rig, cfg mq.ConsumerGroupConfig) {
		r.declareGroup(cfg)
		r.sendAll(of(0, "", series("%d", 300)...))
		p := r.push(mq.PushOptions{}, nil)
		pass(100 * time.Millisecond)
		require.InDelta(t, 105, len(p.calls()), 5)
	})
}

func TestATenantAtItsRateHoldsUpNoOther(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{TenantRateLimit: 2})
		r.sendAll(of(9, "noisy", series("n%d", 2000)...), of(0, "quiet", "q1", "q2"))
		p := r.push(mq.PushOptions{}, nil)
		require.ElementsMatch(t, []string{"n0#1", "q1#1"}, p.calls())
		pass(1900 * time.Millisecond)
		require.Equal(t, []string{"n0#1", "n1#1", "n2#1", "n3#1"}, withPrefix(p.calls(), "n"))
		require.Equal(t, []string{"q1#1", "q2#1"}, withPrefix(p.calls(), "q"))

		stats := must(r.Stats(t.Context())).Subscriptions[0]
		require.EqualValues(t, 6, stats.Delivered)
		require.Equal(t, []int64{2, 0, 0, 0, 0, 0, 0, 0, 0, 4}, stats.DeliveredByPriority)
		require.Equal(t, [2]int64{1, 1}, [2]int64{stats.Tenants, stats.ThrottledTenants})
	})
}

func TestATenantsConcurrencyHoldsOverConsumersTopicsAndRestarts(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.needsOneShard()
		r.declareGroup(mq.ConsumerGroupConfig{TenantConcurrency: 2})
		elsewhere := of(0, "a", "elsewhere")
		elsewhere[0].Topic = "other"
		r.sendAll(of(0, "a", "a1", "a2"), of(0, "b", "G:1", "G:2", "G:3"), elsewhere)
		held := r.simple().receive(mq.ReceiveOptions{Max: 10, PerGroup: 10, Invisible: time.Hour})
		require.ElementsMatch(t, []string{"a1", "a2", "G:1", "G:2"}, bodies(held))
		interrupt()

		p := r.pushIn(group, mq.Subscription{Topic: "other"}, mq.PushOptions{}, nil)
		require.Empty(t, p.calls())
		r.simple().ack(held[0])
		require.Equal(t, []string{"elsewhere#1"}, p.calls())
	})
}

func TestANewLimitCountsTheLeasesThatAreOut(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("1", "2", "3")
		c := r.simple()
		held := c.receive(mq.ReceiveOptions{Max: 2})
		r.declareGroup(mq.ConsumerGroupConfig{TenantConcurrency: 2})
		require.Empty(t, c.ready())
		c.ack(held[0])
		require.Equal(t, []string{"3"}, bodies(c.ready()))
	})
}

func TestLeavingATopicFreesItsTenantsLeases(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.needsOneShard()
		r.declareGroup(mq.ConsumerGroupConfig{TenantConcurrency: 1})
		r.send("1", "2")
		r.sendTo("other", "waits")
		require.Len(t, r.simple().ready(), 1)
		p := r.pushIn(group, mq.Subscription{Topic: "other"}, mq.PushOptions{}, nil)
		require.Empty(t, p.calls())
		require.NoError(t, r.Unsubscribe(t.Context(), group, topic))
		require.Equal(t, []string{"waits#1"}, p.calls())
	})
}

func TestTheRetriesOfAThrottledTenantHoldUpNoOthers(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		const many = 1500 // more than wait in memory
		r.sendAll(of(0, "noisy", series("%d", many)...))
		require.Len(t, r.simple().receive(mq.ReceiveOptions{Max: many, Invisible: time.Second}), many)
		r.sendAll(of(0, "quiet", "quiet"))
		require.Len(t, r.simple().receive(mq.ReceiveOptions{Invisible: 2 * time.Second}), 1)
		r.declareGroup(mq.ConsumerGroupConfig{TenantRateLimit: 0.001})
		pass(2 * time.Second)
		require.Equal(t, []string{"0", "quiet"}, r.simple().oneByOne(10))
		require.Equal(t, int64(many-1), r.backlog().Ready)
		interrupt()

		r.declareGroup(mq.ConsumerGroupConfig{TenantRateLimit: -1})
		require.ElementsMatch(t, series("%d", many)[1:], bodies(r.simple().drain()))
	})
}

func TestABadLimitIsRefusedByName(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		for name, cfg := range map[string]mq.ConsumerGroupConfig{
			"RateLimit is NaN": {RateLimit: math.NaN()}, "TenantRateLimit is +Inf": {TenantRateLimit: math.Inf(1)},
		} {
			_, err := r.DeclareConsumerGroup(t.Context(), group, &cfg)
			require.ErrorIs(t, err, mq.ErrInvalid)
			require.ErrorContains(t, err, name)
		}
	})
}

func TestATenantsTopicsTakeTurnsAtItsLimits(t *testing.T) {
	configs := map[string]mq.ConsumerGroupConfig{"concurrency": {TenantConcurrency: 1}, "rate": {TenantRateLimit: 10}}
	suiteEach(t, configs, func(t *testing.T, r *rig, cfg mq.ConsumerGroupConfig) {
		r.needsOneShard()
		r.declareGroup(cfg)
		var pushers []*pusher
		for _, name := range []string{"a", "b", "c"} {
			r.sendTo(name, series("%d", 40)...)
			pushers = append(pushers, r.pushIn(group, mq.Subscription{Topic: name}, mq.PushOptions{}, working(100*time.Millisecond)))
		}
		pass(2950 * time.Millisecond)
		for _, p := range pushers {
			require.InDelta(t, 10, len(p.calls()), 1)
		}
	})
}

func TestATopicWhoseConsumerDoesNotWaitHoldsUpNoOther(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.needsOneShard()
		r.declareGroup(mq.ConsumerGroupConfig{TenantConcurrency: 1})
		r.send("1", "2")
		r.sendTo("other", "waits")
		c := r.simple()
		first := c.next()
		require.Empty(t, r.simpleIn(group, mq.Subscription{Topic: "other"}).ready())
		c.ack(first)
		require.Equal(t, []string{"2"}, bodies(c.ready()))
	})
}

func TestATenantAtItsLimitStillGivesItsLowerPrioritiesTheirShare(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{TenantConcurrency: 1})
		r.sendAll(of(0, "a", "low"), of(9, "a", series("a%d", 50)...), of(9, "b", series("b%d", 50)...))
		p := r.push(mq.PushOptions{}, working(time.Second))
		pass(25 * time.Second)
		require.Contains(t, p.calls(), "low#1")
	})
}
