package suite_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAnAckThatWasNotStoredIsStaleOnceItsLeaseIsOver(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		r.send("stored", "lost")
		c := r.simple()
		stored, lost := c.next(), c.next()
		c.ack(stored)
		r.fail(syscall.ENOSPC)
		require.Error(t, c.Ack(t.Context(), lost))
		r.repair()

		pass(time.Minute)
		require.Equal(t, []string{"lost#1"}, tries(c.ready()))
		require.ErrorIs(t, c.Ack(t.Context(), lost), mq.ErrStaleReceipt)
		c.ack(stored)
	})
}
