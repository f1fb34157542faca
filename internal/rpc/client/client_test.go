package client

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Through the public API this would take a goroutine for each slot.
func TestCallBeyondTheLastSlotSpoilsNoLaterOne(t *testing.T) {
	c := newClient(Config{})
	var last wire.Call
	for range wire.MaxSlots {
		last, _ = c.enter()
	}
	_, err := c.enter()
	require.ErrorIs(t, err, errs.ErrTooLarge)

	c.release(last)
	next, err := c.enter()
	require.NoError(t, err)
	require.Equal(t, wire.Call{Slot: wire.MaxSlots - 1, Seq: 2}, next)
}
