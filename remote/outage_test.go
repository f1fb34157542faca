package remote_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAPushConsumerThatComesBackDuringAnOutageOfItsBrokerGoesOn(t *testing.T) {
	for name, broadcast := range map[string]bool{"shared": false, "broadcast": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				p, got := w.dial(), make(chan string, 1)
				ended := p.run(&mq.PushOptions{Broadcast: broadcast}, func(_ context.Context, d *mq.Delivery) error {
					got <- string(d.Body)
					return nil
				})
				pass(time.Second)
				w.full.Store(true)
				_, err := p.NewProducer(nil).Send(t.Context(), order("lost"))
				require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
				p.cutOff()
				pass(20 * time.Second)
				p.setNetwork(nil)
				pass(time.Minute)
				require.Empty(t, ended)

				w.full.Store(false)
				pass(5 * time.Second)
				w.send("a")
				pass(2 * time.Second)
				require.Empty(t, ended)
				require.Len(t, got, 1)
				require.Equal(t, "a", <-got)
			})
		})
	}
}
