package cli_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/classic"
)

func TestAClassicClientsRetryIsNoDeadLetter(t *testing.T) {
	onBoth(t, func(s shell) {
		s.ok("topics create orders --queues 1")
		id := string(s.send(mq.Message{Topic: "orders"})[0].ID)
		s.with(func(b *mq.Broker) { classic.FailFirst(s, b, "billing", "orders") })
		found := s.ok("find " + id)
		require.Contains(s, found, "for group billing, of the message in topic orders, after 1 attempt")
		require.NotContains(s, found, "Dead letter")
		require.Contains(s, s.ok("find --json "+id), `"retry":{"topic":"orders","group":"billing"`)
		require.Contains(s, s.ok("groups retrying billing"), id)
		require.Contains(s, s.ok("stats --json"), `"retrying":1`)
	})
}
