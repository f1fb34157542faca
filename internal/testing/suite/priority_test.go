package suite_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// of returns messages with a priority and a tenant; see msg.
func of(priority int, tenant string, bodies ...string) []mq.Message {
	return each(bodies, func(body string) mq.Message {
		m := msg(body)
		m.Priority, m.Tenant = priority, tenant
		return m
	})
}

// sendAll sends in one batch.
func (r *rig) sendAll(ms ...[]mq.Message) []mq.SendResult {
	r.t.Helper()
	return r.sendMessages(slices.Concat(ms...)...)
}

// oneByOne receives and acks up to n messages, and returns their bodies.
func (c simple) oneByOne(n int) (got []string) {
	c.rig.t.Helper()
	for range n {
		ds := c.receive(mq.ReceiveOptions{Wait: -1})
		if len(ds) == 0 {
			break
		}
		c.ack(ds...)
		got = append(got, bodies(ds)...)
	}
	return got
}

// longBacklog is more than one block of a topic's index.
const longBacklog = 10_000

func TestPriorityDecidesFirstThenTenantsThenAge(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.sendAll(of(0, "", "n1", "n2"), of(0, "a", "a1", "a2", "a3"), of(5, "a", "A1", "A2"), of(5, "b", "B1"), of(9, "", "urgent"))
		interrupt()
		c := r.simple()
		first := c.next()
		require.Equal(t, "urgent", string(first.Body))
		require.Equal(t, 9, first.Priority)
		c.ack(first)
		require.Equal(t, []string{"A1", "B1", "A2", "n1", "a1", "n2", "a2", "a3"}, c.oneByOne(100))
		require.Zero(t, r.backlog())
	})
}

func TestAnUrgentMessageOvertakesALongBacklog(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.sendAll(of(0, "", series("A:%d", longBacklog)...), of(9, "", "B:urgent"))
		require.Equal(t, []string{"B:urgent", "A:0"}, r.simple().oneByOne(2))
		sent := r.sendAll(of(1, "x", "second"))
		interrupt()
		require.Equal(t, []string{"second", "A:1"}, r.simple().oneByOne(2))
		require.EqualValues(t, longBacklog-2, r.backlog().Ready)
		require.Equal(t, mq.StateCommitted, must(r.Status(t.Context(), topic, sent[0].ID))[0].State)
	})
}

func TestAFreeHandlerGetsTheUrgentMessageThatCameMeanwhile(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.sendAll(of(0, "", series("%d", 500)...))
		p := r.push(mq.PushOptions{Concurrency: 1}, working(time.Second))
		r.sendAll(of(9, "", "urgent"))
		pass(2 * time.Second)
		require.Equal(t, []string{"0#1", "urgent#1", "1#1"}, p.calls())
	})
}

func TestLowerPrioritiesShareOneDeliveryInTwenty(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.sendAll(of(0, "", "low1", "low2"), of(4, "", "mid1", "mid2"), of(9, "", series("%d", 100)...))
		got := r.simple().oneByOne(80)
		require.Equal(t, []string{"mid1", "low1", "mid2", "low2"}, []string{got[19], got[39], got[59], got[79]})
	})
}

func TestAMessageGroupWaitsWithThePriorityOfItsOldestMessage(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.sendAll(of(0, "", "first", "G:low"), of(0, "", series("%d", longBacklog)...), of(9, "", "G:high", "H:high"), of(0, "", "H:low"))
		require.Equal(t, []string{"H:high", "first"}, r.simple().oneByOne(2))
		interrupt()
		require.Equal(t, []string{"G:low", "G:high", "0", "1"}, r.simple().oneByOne(4))
	})
}

func TestAMessageGoesOnceTheOneThatItWaitedForIsCancelled(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		sent := r.sendAll(of(0, "", "1", "2", "3", "G:low"), of(9, "", "G:high"))
		c := r.simple()
		require.Equal(t, []string{"1"}, c.oneByOne(1))
		require.NoError(t, r.Cancel(t.Context(), topic, sent[3].ID))
		require.Equal(t, []string{"G:high", "2", "3"}, c.oneByOne(10))
	})
}

func TestARetryKeepsItsPriority(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.sendAll(of(9, "", "urgent"), of(0, "", series("%d", 50)...))
		c := r.simple()
		c.nack(c.next(), nil)
		require.Equal(t, []string{"0"}, c.oneByOne(1))
		pass(10 * time.Second)
		require.Equal(t, []string{"urgent", "1"}, c.oneByOne(2))
	})
}

func TestASmallTenantWaitsOneTurn(t *testing.T) {
	suiteEach(t, map[string]int{"one group": 1, "25 groups": 25, "a group each": longBacklog}, func(t *testing.T, r *rig, groups int) {
		var flood []string
		for i := range longBacklog {
			flood = append(flood, fmt.Sprintf("%d:big", i%groups))
		}
		r.sendAll(of(0, "big", flood...))
		c := r.simple()
		c.oneByOne(3)
		r.sendAll(of(0, "small", "own:small"), of(0, "", "nobody's"))
		got := c.oneByOne(3)
		require.Equal(t, []string{"own:small", "nobody's"}, got[1:])
	})
}

func TestEachOfManyTenantsHasItsTurnBeforeAnyHasASecond(t *testing.T) {
	largeSuite(t, mq.Options{}, func(t *testing.T, r *rig) {
		const tenants = 9000
		var ms []mq.Message
		for _, tenant := range series("t%d", tenants) {
			ms = append(ms, of(0, tenant, "1", "2")...)
		}
		r.sendAll(ms)
		got := bodies(r.simple().drain())
		require.Equal(t, strings.Repeat("1", tenants)+strings.Repeat("2", tenants), strings.Join(got, ""))
	})
}

func TestPullConsumersIgnorePrioritiesAndTenants(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.declareGroup(mq.ConsumerGroupConfig{TenantConcurrency: 1})
		r.sendAll(of(0, "a", "1", "2"), of(9, "b", "3"))
		c := must(r.NewPullConsumer(t.Context(), group, everything, nil))
		records := must(c.Poll(t.Context(), &mq.PollOptions{Max: 10}))
		require.Equal(t, []string{"1", "2", "3"}, each(records, func(r *mq.Record) string { return string(r.Body) }))
	})
}

func TestABadPriorityOrTenantIsRefusedByName(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		for want, m := range map[string]mq.Message{
			"priority 10": {Priority: 10}, "priority -1": {Priority: -1}, "tenant is blank": {Tenant: " "},
			`tenant "a\n"`: {Tenant: "a\n"}, "the tenant has 256 bytes": {Tenant: strings.Repeat("x", 256)},
		} {
			m.Topic = topic
			_, err := r.NewProducer(nil).Send(t.Context(), m)
			require.ErrorContains(t, err, want)
		}
	})
}

func TestATenantThatLagsDoesNotPinWhatOthersHaveFinished(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		r.declareGroup(mq.ConsumerGroupConfig{TenantConcurrency: 1})
		r.sendAll(of(0, "slow", "held", "s1", "s2"), of(0, "quick", series("%d", 20)...))
		c := r.simple()
		held := c.receive(mq.ReceiveOptions{Invisible: time.Hour})
		require.Len(t, c.oneByOne(100), 20)
		pass(5 * time.Minute)
		require.EqualValues(t, 3, must(r.Stats(t.Context())).Topics[0].Messages)
		interrupt()
		c = r.simple()
		require.Empty(t, c.ready())
		c.ack(held...)
		require.Equal(t, []string{"s1", "s2"}, c.oneByOne(100))
	})
}

func TestAResetOfOneQueueRepeatsOnlyItsOwnUrgentMessages(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		sent := r.sendAll(of(0, "", "a", "b"), of(9, "", "A", "B"))
		c := r.simple()
		require.Equal(t, []string{"A", "B"}, c.oneByOne(2))
		require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.AtOffset(sent[0].QueueID, 0)))
		require.Equal(t, []string{"A", "a", "b"}, c.oneByOne(10))
	})
}

func TestBatchesTakeTheTenantsInTurn(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.sendAll(of(0, "big", series("G:%d", 500)...), of(0, "big", series("%d", 500)...), of(0, "small", "s1", "s2"))
		c := must(r.NewPushConsumer(t.Context(), group, everything, &mq.PushOptions{Concurrency: 1}))
		ctx, stop := context.WithCancel(t.Context())
		var first []string
		require.NoError(t, c.RunBatch(ctx, func(_ context.Context, ds []*mq.Delivery) error {
			if first == nil {
				first = bodies(ds)
			}
			stop()
			return nil
		}, nil))
		require.Len(t, first, 100)
		require.Subset(t, first, []string{"s1", "s2"})
		grouped := withPrefix(first, "G:")
		require.Equal(t, series("G:%d", len(grouped)), grouped)
	})
}

func TestStatusKnowsWhichFilterAMessageMetThatWasReachedOutOfOrder(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		ms := slices.Concat(of(0, "", "old", "new", "old"), of(9, "", "new", "old"))
		for i := range ms {
			ms[i].Tag = string(ms[i].Body)
		}
		sent := r.sendAll(ms)
		before := r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.Tags("old")})
		require.Equal(t, []string{"old"}, before.oneByOne(1))
		require.NoError(t, before.Subscribe(t.Context(), mq.Subscription{Topic: topic, Filter: mq.Tags("old || new")}))
		interrupt()
		require.Equal(t, []string{"old", "new", "old"}, r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.Tags("old || new")}).oneByOne(10))

		states := r.states(sent...)
		require.Equal(t, []mq.MessageState{mq.StateCommitted, mq.StateCommitted, mq.StateCommitted, mq.StateFiltered, mq.StateCommitted}, states)
	})
}
