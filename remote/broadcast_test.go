package remote_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// listener is a running broadcast consumer. It fails the first attempt at "retried", and never finishes "slow".
type listener struct {
	*peer
	ended <-chan error
	mu    sync.Mutex
	tries []string
}

func (w *world) listen() *listener {
	l := &listener{peer: w.dial()}
	l.ended = l.run(&mq.PushOptions{Broadcast: true, HandlerTimeout: -1}, func(ctx context.Context, d *mq.Delivery) error {
		try := fmt.Sprintf("%s#%d", d.Body, d.Attempt)
		l.mu.Lock()
		l.tries = append(l.tries, try)
		l.mu.Unlock()
		switch try {
		case "retried#1":
			return mq.RetryAfter(time.Minute, errors.New("not yet"))
		case "slow#1":
			return untilCancelled(ctx, d)
		}
		return nil
	})
	return l
}

func (l *listener) seen() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.tries)
}

func (w *world) subscriptions() []mq.SubscriptionStats {
	stats, err := w.broker.Stats(w.t.Context())
	require.NoError(w.t, err)
	return stats.Subscriptions
}

func TestBroadcastConsumerCatchesUpAfterAReconnect(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"cut off": func(*world) {},
		"restart": func(w *world) {
			w.stop()
			w.start()
		},
		"crash": (*world).crash,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.send("old")
				l := w.listen()
				w.send("before", "retried", "slow")
				pass(time.Second)
				l.cutOff()
				interrupt(w)
				w.send("meanwhile")
				pass(10 * time.Minute)
				require.Empty(t, w.subscriptions())

				l.setNetwork(nil)
				pass(time.Minute)
				w.send("after")
				pass(time.Second)
				require.ElementsMatch(t, []string{"before#1", "retried#1", "slow#1", "meanwhile#1", "retried#2", "after#1"}, l.seen())
				require.Len(t, w.subscriptions(), 1)
			})
		})
	}
}

func (w *world) declare(cfg mq.TopicConfig) {
	_, err := w.broker.DeclareTopic(w.t.Context(), "orders", &cfg)
	require.NoError(w.t, err)
}

// consume has another group finish the topic's messages.
func (w *world) consume() {
	c, err := w.broker.NewPushConsumer(w.t.Context(), "shipping", orders, nil)
	require.NoError(w.t, err)
	go func() { _ = c.Run(w.t.Context(), func(context.Context, *mq.Delivery) error { return nil }) }()
}

func TestBroadcastConsumerThatWasAwayTooLongIsToldOfTheGap(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.declare(mq.TopicConfig{Retention: time.Minute})
		w.consume()
		l := w.listen()
		l.cutOff()
		pass(10 * time.Second)
		w.send("missed")
		pass(9 * time.Minute)
		require.Equal(t, []string{"missed"}, w.stored("orders"))
		pass(3 * time.Minute)
		require.Empty(t, w.stored("orders"))

		l.setNetwork(nil)
		err := <-l.ended
		require.ErrorIs(t, err, mq.ErrNotFound)
		require.ErrorContains(t, err, "may have missed messages")
	})
}

func TestBroadcastConsumerThatIsBackKeepsItsPlaceUntilItCloses(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.declare(mq.TopicConfig{Retention: time.Minute})
		w.consume()
		l := w.listen()
		w.crash()
		w.consume()
		pass(20 * time.Minute)
		w.send("a")
		pass(time.Second)
		require.Equal(t, []string{"a#1"}, l.seen())

		require.NoError(t, l.Close())
		w.send("b")
		pass(2 * time.Minute)
		require.Empty(t, w.stored("orders"))
	})
}

func TestDeadBroadcastConsumerFillsNoTopic(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.declare(mq.TopicConfig{MaxBytes: 4000})
		w.consume()
		w.listen().cutOff()
		pass(10 * time.Second)
		for range 10 {
			w.send(strings.Repeat("x", 1000))
			pass(time.Second)
		}
	})
}
