package admin

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// slowBroker's statistics take a given time on its clock, and number themselves.
type slowBroker struct {
	now   time.Time
	takes time.Duration
	calls int
}

func (b *slowBroker) Now() time.Time { return b.now }

func (b *slowBroker) Stats(context.Context) (mq.Stats, error) {
	b.now = b.now.Add(b.takes)
	b.calls++
	return mq.Stats{PendingTxs: b.calls}, nil
}

func TestOnlySlowStatisticsAreShared(t *testing.T) {
	var s statsCache
	b := &slowBroker{now: time.Unix(1e9, 0), takes: time.Millisecond}
	after := func(d time.Duration) int {
		b.now = b.now.Add(d)
		stats, _, err := s.get(t.Context(), b)
		require.NoError(t, err)
		return stats.PendingTxs
	}
	require.Equal(t, []int{1, 2}, []int{after(0), after(0)})
	b.takes = 300 * time.Millisecond
	require.Equal(t, []int{3, 3, 4}, []int{after(0), after(2 * time.Second), after(time.Second)})
	s.outdated.Store(true)
	require.Equal(t, []int{5, 5}, []int{after(0), after(0)})
}
