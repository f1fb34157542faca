package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestCancelAndAwait(t *testing.T) {
	onBoth(t, func(s shell) {
		sent := s.send(mq.Message{Topic: "orders"}, mq.Message{Topic: "orders"})
		acked, waiting := string(sent[0].ID), string(sent[1].ID)
		s.with(func(b *mq.Broker) {
			c := must(b.NewSimpleConsumer(s.Context(), "billing", mq.Subscription{Topic: "orders"}, nil))
			defer c.Close()
			d := must(c.Receive(s.Context(), nil))[0]
			d.SetResult([]byte("paid\x1b[2J"))
			require.NoError(s, c.Ack(s.Context(), d))
		})
		require.Contains(s, s.ok("await billing orders "+strings.ToUpper(acked)), `paid\x1b[2J`)
		require.JSONEq(s, `{"state": "committed", "resultBase64": "cGFpZBtbMko="}`, s.ok("await billing orders --json "+acked))
		s.fails(2, "order-17", "await billing orders order-17")
		s.fails(7, "has finished", "cancel orders --yes "+acked)
		s.fails(11, "--yes", "cancel orders "+waiting)
		require.Contains(s, s.ok("cancel orders --yes "+waiting), "Cancelled")
		s.fails(12, "it is cancelled", "await billing orders "+waiting)
		require.Contains(s, s.ok("topics show orders --json"), `"cancelled":1`)
	})
}

func TestAwaitAnUnfinishedMessage(t *testing.T) {
	for code, s := range map[int]shell{5: onDir(t), 13: onAddr(t, nil)} {
		s.ok("groups create billing")
		s.send(mq.Message{Topic: "orders"})
		s.ok("consume billing orders --create -n 1")
		s.fails(code, "finished", "await billing orders --timeout 50ms "+string(s.send(mq.Message{Topic: "orders"})[0].ID))
	}
}
