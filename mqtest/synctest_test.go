package mqtest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestPlainBrokerFollowsTheClockOfSynctest(t *testing.T) {
	for name, open := range map[string]func(*testing.T) (*mq.Broker, error){
		"memory": func(*testing.T) (*mq.Broker, error) { return mq.OpenStore(memstore.New(), nil) },
		"disk":   func(t *testing.T) (*mq.Broker, error) { return mq.Open(t.TempDir(), nil) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, err := open(t)
				require.NoError(t, err)
				defer b.Close()
				c, err := b.NewPushConsumer(t.Context(), group, everything, nil)
				require.NoError(t, err)
				r := &recorder{handler: fail}
				go func() { _ = c.Run(t.Context(), r.handle) }()
				require.NoError(t, errOf(b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: topic, Body: []byte("a"), Delay: time.Minute})))

				time.Sleep(time.Minute + 10*time.Second)
				synctest.Wait()
				require.Equal(t, []string{"a#1", "a#2"}, r.calls())
			})
		})
	}
}
