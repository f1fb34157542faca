package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

// slowReader takes 10 s of a broker's time for each message.
type slowReader struct {
	strings.Builder
	broker *mqtest.Broker
}

func (r *slowReader) Write(p []byte) (int, error) {
	r.broker.Advance(10 * time.Second)
	return r.Builder.Write(p)
}

func TestConsumeKeepsItsLeasesForASlowReader(t *testing.T) {
	t.Parallel()
	b := mqtest.New(t, nil)
	producer := b.NewProducer(nil)
	for range 20 {
		_, err := producer.Send(t.Context(), mq.Message{Topic: "t"})
		require.NoError(t, err)
	}
	out := &slowReader{broker: b}
	a := &app{Process: Process{Stdout: out}, json: true}
	require.NoError(t, a.consume(t.Context(), b.Broker, &consumeOptions{create: true, lease: time.Minute}, "g", "t"))
	require.Equal(t, 20, strings.Count(out.String(), "\n"))
	require.Equal(t, 20, strings.Count(out.String(), `"attempt":1}`))
}
