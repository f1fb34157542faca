package rocketmq4

import (
	"testing"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/mqtest"
)

// The manual shows an excerpt of this test.
func TestProducerOfTheManual(t *testing.T) {
	b := mqtest.New(t, nil)
	addr := gatewaytest.Start(t, b.Broker, nil)
	p, err := rocketmq.NewProducer(
		producer.WithNsResolver(primitive.NewPassthroughResolver([]string{addr})),
		producer.WithInstanceName(t.Name()),
	)
	require.NoError(t, err)
	require.NoError(t, p.Start())
	_, err = p.SendSync(t.Context(), message("paid"))
	require.NoError(t, err)
	require.NoError(t, p.Shutdown())
	b.RequireSent(mq.Message{Topic: topic, Body: []byte("paid")})
}
