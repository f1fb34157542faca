package suite_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestOpenWaitsForTheLockAsLongAsItIsTold(t *testing.T) {
	bubble(t, func(t *testing.T) {
		dir := newDirSite(t)
		old, start := newRig(t, dir, mq.Options{}), time.Now()
		openWaiting := func(d time.Duration) error {
			return errorOf(dir.open(&mq.Options{WaitForLock: d, Logger: slog.New(slog.DiscardHandler)}))
		}
		require.ErrorIs(t, openWaiting(-1), mq.ErrInvalid)
		require.ErrorIs(t, openWaiting(0), mq.ErrLocked)
		require.Zero(t, time.Since(start))
		require.ErrorIs(t, openWaiting(time.Second), mq.ErrLocked)
		require.Equal(t, time.Second, time.Since(start))

		time.AfterFunc(2*time.Second, func() {
			must(old.NewProducer(nil).Send(t.Context(), msg("last")))
			check(old.Close())
		})
		successor := newRig(t, dir, mq.Options{WaitForLock: time.Minute})
		require.InDelta(t, 3, time.Since(start).Seconds(), 0.1)
		require.Equal(t, []string{"last"}, bodies(successor.stored(topic)))
	})
}
