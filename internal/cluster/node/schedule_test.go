package node_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestEachTickIsStoredOnceAcrossFailovers(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.found()
		const period = 15 * time.Second // longer than a failover, so that no tick is missed
		replica, cfg := l.add("d"), mq.ScheduleConfig{Cron: "@every 15s", Message: order("tick")}
		replica.nonVoter = true
		l.start(replica)
		first, err := replica.DeclareSchedule(t.Context(), "report", cfg)
		require.NoError(t, err)
		var want []time.Time
		for i, offset := range []time.Duration{-time.Millisecond, 0, time.Millisecond} { // from the tick
			leader, tick := l.leader(replica), first.Next.Add(time.Duration(i)*period)
			time.Sleep(time.Until(tick) + offset)
			l.kill(leader)
			_, err := replica.DeclareSchedule(t.Context(), "report", cfg)
			require.NoError(t, err)
			l.start(leader)
			want = append(want, tick)
		}
		pass(time.Second)
		var got []time.Time
		for r, err := range replica.Browse(t.Context(), "orders", nil) {
			require.NoError(t, err)
			got = append(got, r.DeliverAt)
		}
		require.Equal(t, want, got)
	})
}
