package wire_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Clients and nodes of earlier releases send and read these.
func TestHeadersKeepTheirNames(t *testing.T) {
	require.Equal(t, "Pocketmq-Busy", wire.BusyHeader)
	require.Equal(t, "Pocketmq-Call", wire.CallHeader)
	require.Equal(t, "Pocketmq-Cancel", wire.CancelHeader)
	require.Equal(t, "Pocketmq-Forwarded", wire.ForwardedHeader)
	require.Equal(t, "Pocketmq-Kept", wire.KeptHeader)
	require.Equal(t, "Pocketmq-Leader", wire.LeaderHeader)
	require.Equal(t, "Pocketmq-Peer", wire.PeerHeader)
	require.Equal(t, "Pocketmq-Shard", wire.ShardHeader)
	require.Equal(t, "Pocketmq-Session", wire.SessionHeader)
	require.Equal(t, "Pocketmq-Stale", wire.StaleHeader)
}
