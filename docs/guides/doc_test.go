// These tests compile and run the Go code of the guides. Each Go block of a page has to be an excerpt of a test file or
// an example program, which the root package's manual_test.go checks. To change a block, change it in both places.
package guides_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func send(t *testing.T, b *mqtest.Broker, ms ...mq.Message) {
	t.Helper()
	_, err := b.NewProducer(nil).SendBatch(t.Context(), ms)
	require.NoError(t, err)
}

func succeed(context.Context, *mq.Delivery) error { return nil }

// bodies drains a group's messages of the topic "orders", and returns their bodies in the order of delivery.
func bodies(b *mqtest.Broker, group string) (seen []string) {
	b.Drain(group, "orders", func(_ context.Context, d *mq.Delivery) error {
		seen = append(seen, string(d.Body))
		return nil
	})
	return seen
}
