package sharded_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// handler is a running push consumer that notes what it has acked.
type handler struct {
	mu     sync.Mutex
	bodies []string
}

// consume runs a push consumer of group "billing" until the test ends. A nil function acks everything.
func (l *lab) consume(b *mq.Broker, topic string, handle mq.Handler) *handler {
	h := new(handler)
	c := must(b.NewPushConsumer(l.ctx, "billing", mq.Subscription{Topic: topic}, nil))
	var running sync.WaitGroup
	running.Go(func() {
		_ = c.Run(l.ctx, func(ctx context.Context, d *mq.Delivery) (err error) { // A test finds out by what is missing.
			if handle != nil {
				err = handle(ctx, d)
			}
			h.mu.Lock()
			defer h.mu.Unlock()
			if err == nil {
				h.bodies = append(h.bodies, string(d.Body))
			}
			return err
		})
	})
	l.t.Cleanup(running.Wait)
	return h
}

func (h *handler) acked() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.bodies)
}

// byGroup returns the bodies of each message group in order, and leaves out repeats.
func byGroup(bodies []string) map[string][]string {
	groups := map[string][]string{}
	for _, body := range bodies {
		if name, _, _ := strings.Cut(body, ":"); !slices.Contains(groups[name], body) {
			groups[name] = append(groups[name], body)
		}
	}
	return groups
}

// load sends to some message groups and consumes them. The function that it returns stops that, and checks that no send has failed and
// all has arrived in order.
func (l *lab) load(b *mq.Broker, topic string) (finish func()) {
	const groups = 8
	h := l.consume(b, topic, nil)
	ctx, stop := context.WithCancel(l.ctx)
	var sent []string
	var sending sync.WaitGroup
	sending.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			body := fmt.Sprintf("%d:%d %s", i%groups, i, strings.Repeat("x", 1000)) // The logs are trimmed, so a move needs a snapshot.
			if _, err := b.NewProducer(nil).Send(l.ctx, message(topic, body)); l.ctx.Err() == nil && assert.NoError(l.t, err) {
				sent = append(sent, body)
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
	l.t.Cleanup(sending.Wait)
	return func() {
		l.t.Helper()
		stop()
		sending.Wait()
		require.Greater(l.t, len(sent), groups)
		l.await("all to be consumed", func() bool { return must(b.Backlog(l.ctx, "billing", topic)) == mq.Backlog{} })
		require.Equal(l.t, byGroup(sent), byGroup(h.acked()))
		require.Len(l.t, l.stored(b, topic), len(sent))
	}
}
