package fulldisk_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestBrokerIsDrainedOnADiskThatStaysFull(t *testing.T) {
	for name, restart := range map[string]bool{"running": false, "restarted": true} {
		t.Run(name, func(t *testing.T) {
			eachMode(t, reserve, func(t *testing.T, r *rig) {
				require.ErrorIs(t, r.sendUntilRefused(), mq.ErrFull)
				if restart {
					require.NoError(t, r.Close())
				}
				r.occupy(diskBytes)
				if restart {
					require.NoError(t, r.open())
				}
				require.ErrorIs(t, r.send(), mq.ErrFull)
				require.Equal(t, r.confirmed, r.drain(0))
				require.Eventually(t, func() bool { return r.send() == nil }, time.Minute, 10*time.Millisecond)
				require.NoError(t, r.Err())
			})
		})
	}
}

func TestBrokerThatHasFilledItsDiskIsOpenedAndDrained(t *testing.T) {
	eachMode(t, -1, func(t *testing.T, r *rig) {
		require.Error(t, r.sendUntilRefused())
		require.NoError(t, r.Close())
		r.opts.MinFreeDiskBytes = reserve
		require.NoError(t, r.open())
		require.GreaterOrEqual(t, r.drain(0), r.confirmed)
		require.Eventually(t, func() bool { return r.send() == nil }, time.Minute, 10*time.Millisecond)
	})
}
