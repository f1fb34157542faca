package suite_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// perPriority returns a count for each priority, from those that are not zero.
func perPriority(counts map[int]int64) []int64 {
	all := make([]int64, 10)
	for priority, n := range counts {
		all[priority] = n
	}
	return all
}

func TestBacklogByTenantCountsWhatIsUnfinishedWhereverItWaits(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		_, err := r.BacklogByTenant(t.Context(), group, topic)
		require.ErrorIs(t, err, mq.ErrNotFound)
		c := r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.Tags("job")})
		require.Equal(t, mq.BacklogBreakdown{ByPriority: perPriority(nil)}, must(r.BacklogByTenant(t.Context(), group, topic)))

		job := func(tenant string, priority int, of mq.MessageGroup) mq.Message {
			return mq.Message{Topic: topic, Tag: "job", Tenant: tenant, Priority: priority, Group: of}
		}
		r.sendMessages(job("retrying", 1, "A"))
		c.nack(c.next(), mq.RetryAfter(time.Hour, errBoom))
		for range 300 {
			r.sendMessages(job("behind", 2, "A"))
		}
		r.sendMessages(job("acked", 0, ""))
		c.ack(c.next())
		r.sendMessages(job("leased", 0, ""))
		c.next()
		r.sendMessages(job("", 9, ""), job("", 0, ""), mq.Message{Topic: topic, Tenant: "unwanted"})
		interrupt()

		require.Equal(t, mq.BacklogBreakdown{
			ByPriority: perPriority(map[int]int64{0: 2, 1: 1, 2: 300, 9: 1}),
			Tenants: []mq.TenantBacklog{
				{Tenant: "behind", Messages: 300, ByPriority: perPriority(map[int]int64{2: 300})},
				{Tenant: "", Messages: 2, ByPriority: perPriority(map[int]int64{0: 1, 9: 1})},
				{Tenant: "leased", Messages: 1, ByPriority: perPriority(map[int]int64{0: 1})},
				{Tenant: "retrying", Messages: 1, ByPriority: perPriority(map[int]int64{1: 1})},
			},
		}, must(r.BacklogByTenant(t.Context(), group, topic)))
	})
}

func TestBacklogByTenantFindsTheLargestAmongMoreThanItRemembers(t *testing.T) {
	largeSuite(t, mq.Options{}, func(t *testing.T, r *rig) {
		r.simple()
		var ms []mq.Message
		for i := range 20_000 {
			ms = append(ms, mq.Message{Topic: topic, Tenant: fmt.Sprint("small-", i)})
			if i%1000 == 0 {
				ms = append(ms, mq.Message{Topic: topic, Tenant: "large", Priority: 3})
			}
		}
		r.sendMessages(ms...)
		b := must(r.BacklogByTenant(t.Context(), group, topic))
		require.Equal(t, perPriority(map[int]int64{0: 20_000, 3: 20}), b.ByPriority)
		require.Equal(t, mq.TenantBacklog{Tenant: "large", Messages: 20, ByPriority: perPriority(map[int]int64{3: 20})}, b.Tenants[0])
		require.Len(t, b.Tenants, 100)
		require.EqualValues(t, 20_000-99, b.Others)
	})
}
