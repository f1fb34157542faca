package suite_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestSQLSubscriptionGetsOnlyWhatIsTrue(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		sub := mq.Subscription{Topic: topic, Filter: mq.SQL("TAGS = 'paid' AND NOT amount <= 100 AND amount != 500")}
		r.simpleIn(group, sub)
		ms := each([]string{"100", "100.5", "1e3", "5e2", "lots", "200", "300"}, func(amount string) mq.Message {
			return mq.Message{Topic: topic, Body: []byte(amount), Tag: "paid", Properties: map[string]string{"amount": amount}}
		})
		ms[5].Tag, ms[6].Properties = "shipped", nil
		r.sendMessages(ms...)
		interrupt()
		require.Equal(t, sub.Filter, r.groupSnapshot().Subscriptions[0].Filter)
		require.True(t, sub.Filter.IsSQL())
		require.Equal(t, mq.Backlog{Ready: 2}, r.backlog())
		require.ElementsMatch(t, []string{"100.5", "1e3"}, bodies(r.simpleIn(group, sub).drain()))
		require.Zero(t, r.backlog())
	})
}

func TestBadOrConflictingSQLLeavesTheSubscriptionAlone(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		where := func(expr string) mq.Subscription { return mq.Subscription{Topic: topic, Filter: mq.SQL(expr)} }
		err := errorOf(r.NewSimpleConsumer(t.Context(), group, where("amount > 100 trailing"), nil))
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.Regexp(t, `\b1[34]\b`, err.Error(), "it should give the position")
		require.Empty(t, r.groupNames())
		c := r.simpleIn(group, where("TAGS = 'paid'"))
		require.ErrorIs(t, c.Subscribe(t.Context(), where("TAGS =")), mq.ErrInvalid)
		require.ErrorIs(t, errorOf(r.NewSimpleConsumer(t.Context(), group, where("TAGS IS NULL"), nil)), mq.ErrConflict)
		r.sendMessages(duplicate("tagged"), msg("untagged"))
		require.Equal(t, []string{"tagged"}, bodies(c.drain()))
		require.NoError(t, c.Subscribe(t.Context(), where("TAGS IS NULL")))
		r.sendMessages(duplicate("tagged"), msg("untagged"))
		require.Equal(t, []string{"untagged"}, bodies(c.drain()))
	})
}
