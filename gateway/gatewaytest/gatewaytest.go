// Package gatewaytest starts a gateway for a test.
package gatewaytest

import (
	"testing"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
)

// Start serves b on a free loopback port until the test ends, and returns the address for RocketMQ's clients.
//
//	b := mqtest.New(t, nil)
//	addr := gatewaytest.Start(t, b.Broker, nil)
func Start(tb testing.TB, b *mq.Broker, opts *gateway.Options) (addr string) {
	tb.Helper()
	s, err := gateway.Listen(b, "127.0.0.1:0", opts)
	if err != nil {
		tb.Fatalf("gatewaytest: %v", err)
	}
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Errorf("gatewaytest: %v", err)
		}
	})
	return s.Addr()
}
