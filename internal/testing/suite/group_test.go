package suite_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// defaultLadder is the backoff that ConsumerGroupConfig documents.
var defaultLadder = each(
	[]int{10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200},
	func(seconds int) time.Duration { return time.Duration(seconds) * time.Second },
)

func TestGroupDefaults(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.simple().Subscribe(t.Context(), mq.Subscription{Topic: "audit", Start: mq.Latest()}))
		require.Equal(t, mq.ConsumerGroup{
			Name:          group,
			Config:        mq.ConsumerGroupConfig{MaxAttempts: 17, Backoff: defaultLadder, Order: mq.OrderByGroup, OnExhausted: mq.ContinueGroup},
			Subscriptions: []mq.Subscription{{Topic: "audit", Start: mq.Latest()}, {Topic: topic, Start: mq.Earliest()}},
		}, r.groupSnapshot())
	})
}

func TestDeclareGroupAppliesNonZeroFields(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		type config = mq.ConsumerGroupConfig
		hour := []time.Duration{time.Hour}
		for _, step := range []struct {
			declared *config
			want     config
		}{
			{&config{MaxAttempts: 3}, config{MaxAttempts: 3, Backoff: defaultLadder, Order: mq.OrderByGroup}},
			{&config{Backoff: hour}, config{MaxAttempts: 3, Backoff: hour, Order: mq.OrderByGroup}},
			{&config{Order: mq.OrderNone}, config{MaxAttempts: 3, Backoff: hour, Order: mq.OrderNone}},
			{nil, config{MaxAttempts: 3, Backoff: hour, Order: mq.OrderNone}},
		} {
			got, err := r.DeclareConsumerGroup(t.Context(), group, step.declared)
			require.NoError(t, err)
			step.want.OnExhausted = mq.ContinueGroup
			require.Equal(t, step.want, got.Config)
		}
	})
}

func TestUpdateGroupEditsTheLatestConfig(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 2, Backoff: []time.Duration{time.Hour}, Order: mq.OrderNone})
		var seen []int
		got, err := r.UpdateConsumerGroup(t.Context(), group, func(c *mq.ConsumerGroupConfig) {
			seen = append(seen, c.MaxAttempts)
			if len(seen) == 1 {
				r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 5})
			}
			c.MaxAttempts *= 2
			c.Backoff = nil
		})
		require.NoError(t, err)
		require.Equal(t, []int{2, 5}, seen)
		require.Equal(t, mq.ConsumerGroupConfig{MaxAttempts: 10, Backoff: defaultLadder, Order: mq.OrderNone, OnExhausted: mq.ContinueGroup}, got.Config)
	})
}

func TestGroupConfigSharesNoMemory(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.simple()
		clear(r.groupSnapshot().Config.Backoff)
		require.Equal(t, defaultLadder, r.groupSnapshot().Config.Backoff)

		backoff := []time.Duration{time.Hour}
		r.declareGroup(mq.ConsumerGroupConfig{Backoff: backoff})
		clear(backoff)
		require.Equal(t, []time.Duration{time.Hour}, r.groupSnapshot().Config.Backoff)
	})
}

func TestBadGroupConfigChangesNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{Backoff: slices.Repeat([]time.Duration{0, century}, 512)})
		before := r.groupSnapshot()
		for _, bad := range []struct {
			field string
			cfg   mq.ConsumerGroupConfig
			want  error
		}{
			{"MaxAttempts", mq.ConsumerGroupConfig{MaxAttempts: -1}, mq.ErrInvalid},
			{"Order", mq.ConsumerGroupConfig{Order: -1}, mq.ErrInvalid},
			{"Order", mq.ConsumerGroupConfig{Order: mq.OrderNone + 1}, mq.ErrInvalid},
			{"Backoff", mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Second, -1}}, mq.ErrInvalid},
			{"Backoff", mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Second, century + 1}}, mq.ErrInvalid},
			{"Backoff", mq.ConsumerGroupConfig{Backoff: make([]time.Duration, 1025)}, mq.ErrTooLarge},
		} {
			for _, err := range []error{
				errorOf(r.DeclareConsumerGroup(t.Context(), "new", &bad.cfg)),
				errorOf(r.DeclareConsumerGroup(t.Context(), group, &bad.cfg)),
				errorOf(r.UpdateConsumerGroup(t.Context(), group, func(c *mq.ConsumerGroupConfig) { *c = bad.cfg })),
			} {
				require.ErrorIs(t, err, bad.want, bad.field)
				require.ErrorContains(t, err, bad.field)
			}
		}
		require.ErrorIs(t, errorOf(r.UpdateConsumerGroup(t.Context(), group, nil)), mq.ErrInvalid)
		require.Equal(t, []string{group}, r.groupNames())
		require.Equal(t, before, r.groupSnapshot())
	})
}

func TestGroupNames(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx, longest := t.Context(), strings.Repeat("n", 255)
		for _, name := range []string{"", longest + "n", "a b", "a*", "a\x00", "é", "CID_RMQ_SYS_a"} {
			require.ErrorIs(t, errorOf(r.DeclareConsumerGroup(ctx, name, nil)), mq.ErrInvalid, "%q", name)
			require.ErrorIs(t, errorOf(r.NewSimpleConsumer(ctx, name, everything, nil)), mq.ErrInvalid, "%q", name)
			require.ErrorIs(t, r.DeleteConsumerGroup(ctx, name), mq.ErrInvalid, "%q", name)
		}
		require.Empty(t, r.topicNames())

		for _, name := range []string{longest, "a", "A", "0_-%|"} {
			r.simpleIn(name, mq.Subscription{Topic: mq.DeadLetterTopic(name)})
		}
		require.Equal(t, []string{"0_-%|", "A", "a", longest}, r.groupNames())
	})
}

func TestMissingGroupIsNotFound(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{})
		for _, err := range []error{
			errorOf(r.ConsumerGroup(t.Context(), group)),
			errorOf(r.UpdateConsumerGroup(t.Context(), group, func(*mq.ConsumerGroupConfig) {})),
			r.DeleteConsumerGroup(t.Context(), group),
			r.Unsubscribe(t.Context(), group, topic),
		} {
			require.ErrorIs(t, err, mq.ErrNotFound)
			require.ErrorContains(t, err, group)
		}
		require.Empty(t, r.groupNames())
	})
}

func TestDeletedGroupStartsClean(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 5})
		r.send("acked", "dead", "retrying", "held")
		c := r.simple()
		ds := c.ready()
		c.ack(ds[0])
		c.nack(ds[1], mq.DeadLetter(errBoom))
		c.nack(ds[2], errBoom)
		r.simpleIn("shipping", everything).drain()

		require.NoError(t, r.DeleteConsumerGroup(t.Context(), group))
		require.ErrorIs(t, errorOf(c.Receive(t.Context(), nil)), mq.ErrNotFound)
		interrupt()
		require.Equal(t, []string{"shipping"}, r.groupNames())
		require.Equal(t, []string{topic}, r.topicNames())

		c = r.simple()
		require.Equal(t, 17, r.groupSnapshot().Config.MaxAttempts)
		require.Equal(t, []string{"acked#1", "dead#1", "retrying#1", "held#1"}, tries(c.ready()))
		require.ErrorIs(t, c.Ack(t.Context(), ds[3]), mq.ErrStaleReceipt)
		require.Empty(t, r.simpleIn("shipping", everything).ready())
		require.Empty(t, r.deadLetters())
	})
}
